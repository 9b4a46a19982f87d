// The two products of a large table with a thin matrix, as a linear readout takes them. Memory limits both, so each
// reads the table's rows once, in order and where they lie, and standardises and drops values on the way.
#pragma once
#include "vector.h"

typedef struct {
    const float *table;
    Size stride, rows, columns;
    // Each may be null: the rows to take; a mean and a gain for each column; and a bit for each value, which doubles
    // it or drops it.
    const Size *items;
    const float *mean, *gain;
    const unsigned char *kept;
    const float *thin;  // A row for each output.
    Size outputs, thin_stride, thin_step;
    float *out;  // One matrix for each share of the dimension that is summed over.
    Size task_rows, task_columns;
} Thin;

typedef struct {
    Size top, rows, start, columns;
} Block;

INLINE Block block_of(const Thin *t, Size task) {
    const Size across = parts_of(t->columns, t->task_columns), top = task / across * t->task_rows,
               start = task % across * t->task_columns;
    return (Block){top, least(t->task_rows, t->rows - top), start, least(t->task_columns, t->columns - start)};
}

// Σ thin[output][row] × table[row][column] over the block's rows, in `scratch`. `sum_at` finds a vector of them.
const Vector *sums_of_block(const Thin *t, Block b, float *scratch);

INLINE Vector sum_at(const Thin *t, const Vector *sums, Size output, Size column) {
    return sums[(column / PANEL * t->outputs + output) * 2 + column / LANES % 2];
}
