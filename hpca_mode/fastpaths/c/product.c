// A general matrix product. A task copies blocks of both factors into the cache, and fills one block of the result.
#include "panel.h"

// One of its strides is 1.
typedef struct {
    const float *values;
    Size row_stride, column_stride;
} Factor;

typedef struct {
    Factor left, right;
    float *out;  // One matrix for each share of the inner dimension.
    Size rows, inner, columns;
    Size task_rows, task_inner, task_columns;
    Size depth, width;  // Of the block of the right factor that is in the cache at one time.
} Product;

// Each panel of the block begins `panel_stride` after the last, and is filled up with zeros.
static void fetch(float *block, Size stride, Size panel_stride, Factor factor, Size top, Size rows, Size start,
                  Size columns) {
    const float *source = factor.values + top * factor.row_stride + start * factor.column_stride;
    if (factor.column_stride == 1) {
        EACH(row, rows)
            STEP(column, columns, PANEL)
                UNROLLED STEP(half, PANEL, LANES) {
                    const float *values = source + row * factor.row_stride + column + half;
                    if (half % 16 == 0) __builtin_prefetch(values + (columns > 64 ? 2 : 8) * factor.row_stride);
                    AT(block + column / PANEL * panel_stride + row * stride + half) =
                        load(values, columns - column - half);
                }
    } else
        STEP(column, columns, PANEL) {
            float *panel = block + column / PANEL * panel_stride;
            if (columns - column < PANEL)
                EACH(row, rows) AT(panel + row * stride) = AT(panel + row * stride + LANES) = 0;
            transpose(panel, stride, source + column * factor.column_stride, factor.column_stride,
                      least(PANEL, columns - column), rows);
        }
}

EXPORT void product(const Product *p, Size task, float *scratch) {
    const Size across = parts_of(p->columns, p->task_columns), down = parts_of(p->rows, p->task_rows);
    const Size start = task % across * p->task_columns, top = task / across % down * p->task_rows,
               share = task / across / down;
    const Size rows = least(p->task_rows, p->rows - top), columns = least(p->task_columns, p->columns - start);
    const Size first = share * p->task_inner, inner = least(p->task_inner, p->inner - first),
               whole = columns / PANEL * PANEL;
    const Size stride = p->depth + PANEL, panel_stride = (p->depth + 1) * PANEL;  // With gaps, as `spaced` explains.
    float *left = scratch, *edge = left + p->task_rows * stride, *right = edge + p->task_rows * PANEL;
    float *out = p->out + (share * p->rows + top) * p->columns + start;
    STEP(k, inner, p->depth) {
        const Size depth = least(p->depth, inner - k);
        const Left block = plain_rows(left, stride, depth);
        fetch(left, stride, PANEL, p->left, top, rows, first + k, depth);
        STEP(column, columns, PANEL) {
            if (column % p->width == 0)
                fetch(right, PANEL, panel_stride, p->right, first + k, depth, start + column,
                      least(p->width, columns - column));
            const float *panel = right + column % p->width / PANEL * panel_stride;
            if (column < whole)
                multiply(&block, rows, panel, out + column, p->columns, k > 0);
            else
                multiply(&block, rows, panel, edge, PANEL, k > 0);
        }
    }
    EACH(row, rows)
        ROLLED EACH(column, columns - whole) out[row * p->columns + whole + column] = edge[row * PANEL + column];
}
