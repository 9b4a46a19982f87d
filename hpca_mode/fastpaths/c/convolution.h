// What the convolution's routines share. Images are B×H×W×C and already padded; weights are O×k×k×C.
#pragma once
#include "panel.h"

typedef struct {
    const float *images;
    Size batch, height, width, channels;
    Size side, stride, rows, columns;  // Of a kernel, and of the response.
    float *spectrum;                   // Winograd's: panels of channels × 36 × tiles × PANEL. Null for a direct sum.
} Patches;

// What follows the products, in this order. A pointer may be null, and a side 0.
typedef struct {
    const float *bias, *divisors, *lateral;
    Size lateral_side, absolute, takes_maximum, pool_side, pool_padding;
    double power;  // 0 leaves the response unrectified.
} Finish;

// One image's products with a panel of units, H×W×PANEL in `plane`, become their part of its output.
// `spare` has room for two planes with a border of `lateral_side`.
void finish(const Finish *how, const Patches *patches, Size image, Size unit, Size units, float *plane, float *spare,
            float *out);
