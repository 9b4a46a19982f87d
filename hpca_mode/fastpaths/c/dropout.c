// Dropout by 16 random bits a value, which come from Doty-Humphrey's generator SFC64 in numpy's order. It is one task.
#include "vector.h"

typedef struct {
    float *values;
    Size count;
    const unsigned long long *state;
    Size least_kept;  // Of the bits, as a signed number.
    double gain;
} Dropout;

typedef short Draws __attribute__((ext_vector_type(LANES), aligned(2)));

EXPORT void dropout(const Dropout *given, Size task, float *scratch) {
    enum { BLOCK = 256 };
    const Dropout d = *given;
    unsigned long long a = d.state[0], b = d.state[1], c = d.state[2], counter = d.state[3], words[BLOCK / 4];
    STEP(start, d.count, BLOCK) {
        EACH(n, BLOCK / 4) {
            words[n] = a + b + counter++;
            a = b ^ b >> 11, b = 9 * c, c = (c << 24 | c >> 40) + words[n];
        }
        STEP(n, least(BLOCK, d.count - start), LANES) {
            const Mask drawn = __builtin_convertvector(*(Draws *)((short *)words + n), Mask);
            const Size count = d.count - start - n;
            store(d.values + start + n,
                  load(d.values + start + n, count) * choose(drawn >= (int)d.least_kept, (float)d.gain, 0.f), count);
        }
    }
}
