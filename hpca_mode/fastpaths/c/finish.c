// From a layer's products to its output: bias, cosine, lateral filter, activation and pooling.
#include "convolution.h"

// Each channel with one filter, over a plane that is 0 past its edges.
static void filter(const float *taps, Size side, Vector *plane, Size rows, Size columns, Vector *bordered) {
    const Size reach = side / 2, line = 2 * (columns + side - 1);
    EACH(n, (rows + side - 1) * line) bordered[n] = 0;
    EACH(y, rows)
        ROLLED EACH(n, 2 * columns) bordered[(y + reach) * line + 2 * reach + n] = plane[2 * y * columns + n];
    EACH(y, rows)
        STEP(start, 2 * columns, 8) {
            Vector sums[8] = {0};
            EACH(i, side)
                ROLLED EACH(j, side)
                    UNROLLED EACH(n, 8) sums[n] += taps[i * side + j] * bordered[(y + i) * line + 2 * j + start + n];
            UNROLLED EACH(n, 8)
                if (start + n < 2 * columns) plane[2 * y * columns + start + n] = sums[n];
        }
}

// Along one axis, at stride 2: `count` results of `width` vectors each, from `size` of them. Padding adds nothing.
INLINE void pool_axis(const int maximum, const Finish *how, const Vector *in, Size size, Size width, Vector *out) {
    EACH(place, size / 2) {
        const Size from = 2 * place - how->pool_padding, begin = from < 0 ? 0 : from,
                   end = least(size, from + how->pool_side);
        ROLLED STEP(n, width, 2) {
            Vector low = in[begin * width + n], high = in[begin * width + n + 1];
            ROLLED for (Size i = begin + 1; i < end; i++) {
                low = maximum ? larger(in[i * width + n], low) : low + in[i * width + n];
                high = maximum ? larger(in[i * width + n + 1], high) : high + in[i * width + n + 1];
            }
            out[place * width + n] = low, out[place * width + n + 1] = high;
        }
    }
}

INLINE void pool(const int maximum, const Finish *how, Vector *plane, Size rows, Size columns, Vector *spare) {
    pool_axis(maximum, how, plane, rows, 2 * columns, spare);
    EACH(y, rows / 2) pool_axis(maximum, how, spare + 2 * y * columns, columns, 2, plane + 2 * y * (columns / 2));
}

void finish(const Finish *how, const Patches *patches, Size image, Size unit, Size units, float *values, float *spare,
            float *out) {
    Vector *plane = (Vector *)values;
    const Size rows = patches->rows, columns = patches->columns, places = rows * columns;
    const Size kept = how->pool_side ? rows / 2 * (columns / 2) : places;
    if (how->bias)
        EACH(half, 2) {
            const Vector bias = load(how->bias + unit + half * LANES, units - unit - half * LANES);
            EACH(place, places) plane[2 * place + half] += bias;
        }
    if (how->divisors)
        EACH(place, places) {
            const float factor = 1 / how->divisors[image * places + place];
            plane[2 * place] *= factor, plane[2 * place + 1] *= factor;
        }
    if (how->lateral) filter(how->lateral, how->lateral_side, plane, rows, columns, (Vector *)spare);
    if (how->absolute)
        EACH(n, 2 * places) plane[n] = absolute(plane[n]);
    // The maximum comes first, so that the activation has a quarter of the work.
    if (how->takes_maximum) pool(1, how, plane, rows, columns, (Vector *)spare);
    const float power = how->power;
    if (power)
        EACH(n, 2 * (how->takes_maximum ? kept : places)) plane[n] = rectified_power(plane[n], power);
    float share = 1;
    if (how->pool_side && !how->takes_maximum) {
        pool(0, how, plane, rows, columns, (Vector *)spare);
        share /= how->pool_side * how->pool_side;
    }
    out += image * kept * units + unit;
    EACH(place, kept)
        UNROLLED EACH(half, 2)
            store(out + place * units + half * LANES, share * plane[2 * place + half], units - unit - half * LANES);
}
