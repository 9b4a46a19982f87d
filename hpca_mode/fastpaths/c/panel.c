#include "panel.h"

// Their twelve sums, a row of the panel and one value of A fill the sixteen registers of AVX2.
enum { MOST_ROWS = 6 };

INLINE void tile(const int rows, const int is_far, const Left *left, const float *a, const float *right, float *out,
                 Size stride, int add) {
    Vector sums[MOST_ROWS][2] = {0};
    const Size row_stride = left->row_stride, value_stride = left->value_stride, length = left->length;
    UNROLLED EACH(row, rows) __builtin_prefetch(out + row * stride, 1);
    EACH(run, left->runs) {
        const float *value = a + run * left->run_stride;
        UNROLLED EACH(row, rows) __builtin_prefetch(value + (rows + row) * row_stride);  // For the next tile.
        _Pragma("clang loop unroll_count(4)") EACH(k, length) {
            if (is_far) __builtin_prefetch(a + rows * (row_stride + k));
            Vector low = AT(right), high = AT(right + LANES);
            UNROLLED EACH(row, rows) {
                sums[row][0] += value[row * row_stride] * low;
                sums[row][1] += value[row * row_stride] * high;
            }
            value += value_stride, right += PANEL;
        }
    }
    UNROLLED EACH(row, rows)
        UNROLLED EACH(half, 2) {
            float *target = out + row * stride + half * LANES;
            AT(target) = add ? AT(target) + sums[row][half] : sums[row][half];
        }
}

void multiply(const Left *left, Size rows, const float *right, float *out, Size out_stride, int add) {
    const float *a = left->values;
    while (rows) {
        // A tile of under four rows leaves the multipliers waiting, so the last ones share out what is left.
        Size taken = rows <= MOST_ROWS ? rows : rows < 10 ? rows / 2 : rows == 13 || rows == 10 ? 5 : MOST_ROWS;
        if (left->is_far && taken == MOST_ROWS)
            tile(MOST_ROWS, 1, left, a, right, out, out_stride, add);
        else
            switch (taken) {
#define TILE(count) \
    case count: tile(count, 0, left, a, right, out, out_stride, add); break;
                TILE(1) TILE(2) TILE(3) TILE(4) TILE(5) TILE(6)
            }
        rows -= taken, a += taken * left->row_stride, out += taken * out_stride;
    }
}

// Only AVX-512 interleaves two of its widest vectors in one instruction.
#if LANES == 16
#define SIDE 16
#define INTERLEAVED(n) PAIRS(n), PAIRS(n + 2), PAIRS(n + 4), PAIRS(n + 6)
#else
#define SIDE 4
#define INTERLEAVED(n) PAIRS(n)
#endif
#define PAIRS(n) n, n + SIDE, n + 1, n + 1 + SIDE
typedef float Line __attribute__((ext_vector_type(SIDE), aligned(4)));

// Interleaving the upper lines of a square with the lower ones, log₂ SIDE times, transposes it.
INLINE void transpose_square(float *target, Size target_stride, const float *source, Size source_stride) {
    Line lines[SIDE], mixed[SIDE];
    UNROLLED EACH(n, SIDE) lines[n] = *(Line *)(source + n * source_stride);
    UNROLLED for (int run = 1; run < SIDE; run *= 2) {
        UNROLLED EACH(n, SIDE / 2) {
            mixed[2 * n] = __builtin_shufflevector(lines[n], lines[n + SIDE / 2], INTERLEAVED(0));
            mixed[2 * n + 1] = __builtin_shufflevector(lines[n], lines[n + SIDE / 2], INTERLEAVED(SIDE / 2));
        }
        UNROLLED EACH(n, SIDE) lines[n] = mixed[n];
    }
    UNROLLED EACH(n, SIDE) *(Line *)(target + n * target_stride) = lines[n];
}

void transpose(float *target, Size target_stride, const float *source, Size source_stride, Size rows, Size columns) {
    const Size whole_rows = rows / SIDE * SIDE, whole_columns = columns / SIDE * SIDE;
    STEP(row, whole_rows, SIDE)
        STEP(column, whole_columns, SIDE)
            transpose_square(target + column * target_stride + row, target_stride,
                             source + row * source_stride + column, source_stride);
    EACH(row, rows)
        for (Size column = row < whole_rows ? whole_columns : 0; column < columns; column++)
            target[column * target_stride + row] = source[row * source_stride + column];
}

void as_panel(float *panel, const float *source, Size source_stride, Size rows, Size length) {
    if (rows < PANEL)
        STEP(n, length * PANEL, LANES) AT(panel + n) = 0;
    STEP(start, length, 32) {  // A little of every row at a time, so that all of them are on their way from memory.
        EACH(row, least(rows, PANEL))
            STEP(line, 32, 16) __builtin_prefetch(source + row * source_stride + start + 64 + line, 0, 2);
        transpose(panel + start * PANEL, PANEL, source + start, source_stride, least(rows, PANEL),
                  least(32, length - start));
    }
}
