// Arithmetic on vectors of LANES floats. The build sets LANES for each instruction set.
#pragma once

typedef long long Size;
typedef float Vector __attribute__((ext_vector_type(LANES), aligned(4)));
typedef int Mask __attribute__((ext_vector_type(LANES), aligned(4)));

#define INLINE static inline __attribute__((always_inline))
#define EXPORT __attribute__((visibility("default")))
#define UNROLLED _Pragma("clang loop unroll(full)")
#define ROLLED _Pragma("clang loop unroll(disable) vectorize(disable)")
#define EACH(index, count) for (Size index = 0; index < (count); index++)
#define STEP(index, count, step) for (Size index = 0; index < (count); index += (step))
// The vector that starts at a float.
#define AT(pointer) (*(Vector *)(pointer))

// Matrices are worked on in panels of this many columns.
enum { PANEL = 2 * LANES };

INLINE Size least(Size a, Size b) { return a < b ? a : b; }
INLINE Size parts_of(Size count, Size size) { return (count + size - 1) / size; }
// At least this many floats, as 13 lines of the cache more than a multiple of 64. Arrays that lie a multiple of
// 64 lines apart would all compete for the same few places in it.
INLINE Size spaced(Size values) { return values + (1024 + 13 * 16 - values % 1024) % 1024; }

// The first `count` lanes, or all if there are that many. The others are 0.
INLINE Vector load(const float *source, Size count) {
    if (count >= LANES) return AT(source);
    Vector values = 0;
    UNROLLED EACH(lane, LANES)
        if (lane < count) values[lane] = source[lane];
    return values;
}

INLINE void store(float *target, Vector values, Size count) {
    if (count >= LANES)
        AT(target) = values;
    else
        UNROLLED EACH(lane, LANES)
            if (lane < count) target[lane] = values[lane];
}

INLINE Mask lane_numbers(void) {
    Mask numbers;
    UNROLLED EACH(lane, LANES) numbers[lane] = lane;
    return numbers;
}

INLINE Vector choose(Mask which, Vector yes, Vector no) { return which ? yes : no; }
INLINE Vector absolute(Vector values) { return __builtin_elementwise_abs(values); }
INLINE Vector root(Vector values) { return __builtin_elementwise_sqrt(values); }
// A NaN on either side stays one, as in torch: that is how a run finds that it has diverged.
INLINE Vector larger(Vector a, Vector b) { return (Vector)((Mask)choose(a > b, a, b) | (a != a)); }

INLINE float total(Vector values) {
#if LANES == 16
    const __auto_type eight = values.lo + values.hi;
#else
    const __auto_type eight = values;
#endif
#if LANES >= 8
    const __auto_type four = eight.lo + eight.hi;
#else
    const __auto_type four = eight;
#endif
    return (four.x + four.z) + (four.y + four.w);
}

INLINE float largest(Vector values) {
    Vector most = values;
    UNROLLED EACH(lane, LANES) most = larger(most, (Vector)values[lane]);
    return most[0];
}

#define LN2 0.69314718056f

// 2ˣ = 2ⁿ e^((x − n) ln 2) for the nearest whole n, by Taylor's series.
INLINE Vector two_to(Vector x) {
    x = choose(x < -126.f, -126.f, choose(x > 128.f, 128.f, x));
    Vector shifted = x + 0x1.8p23f;  // Floats of this size are whole numbers, and their low bits are n.
    Vector rest = (x - (shifted - 0x1.8p23f)) * LN2, sum = 1.f / 5040;
    const float terms[] = {1.f / 720, 1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1, 1};
    UNROLLED EACH(term, 7) sum = sum * rest + terms[term];
    return sum * (Vector)((((Mask)shifted + 127) & 255) << 23);
}

// For x = 2ⁿ m > 0 with m between √½ and √2: ln m = 2 artanh((m − 1)/(m + 1)).
INLINE Vector log_two(Vector x) {
    Mask exponent = ((Mask)absolute(x) - (Mask)(Vector)0.70710678f) >> 23;
    Vector m = (Vector)((Mask)absolute(x) - exponent * (1 << 23)), s = (m - 1) / (m + 1), square = s * s;
    Vector series = 1 + square * (1.f / 3 + square * (1.f / 5 + square * (1.f / 7 + square * (1.f / 9))));
    return __builtin_convertvector(exponent, Vector) + series * s * (2 / LN2);
}

// max(0, x)^q.
INLINE Vector rectified_power(Vector x, float power) {
    Vector raised = power == 1 ? x : choose(x < __builtin_inff(), two_to(power * log_two(x)), x);
    return choose(x <= 0.f, 0.f, raised);
}
