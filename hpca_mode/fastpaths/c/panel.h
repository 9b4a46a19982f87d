// The inner loop of every matrix product: some rows of A times one panel of B, summed in registers.
#pragma once
#include "vector.h"

// Rows of A, read where they lie. Each is `runs` runs of `length` values, such as the lines of a patch.
typedef struct {
    const float *values;
    Size row_stride, length, value_stride, runs, run_stride;
    int is_far;  // The rows follow one another, outside the near caches. Asking early for all of their values then
                 // pays.
} Left;

INLINE Left plain_rows(const float *values, Size row_stride, Size length) {
    return (Left){values, row_stride, length, 1, 1, 0};
}

// out = A B, or out += A B. `right` holds B's rows of PANEL values one after another.
void multiply(const Left *left, Size rows, const float *right, float *out, Size out_stride, int add);

// target[column][row] = source[row][column]
void transpose(float *target, Size target_stride, const float *source, Size source_stride, Size rows, Size columns);

// Up to PANEL rows of `source` become the columns of a panel. The others are 0.
void as_panel(float *panel, const float *source, Size source_stride, Size rows, Size length);
