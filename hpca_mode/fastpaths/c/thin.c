#include "thin.h"

INLINE const float *row_of(const Thin *t, Block b, Size row) {
    row = b.top + least(row, b.rows - 1);
    return t->table + (t->items ? t->items[row] : row) * t->stride + b.start;
}

// A row of the block into the cache, filled up with zeros to whole panels.
INLINE void fetch(const Thin *t, Block b, Size row, Vector *out) {
    const float *source = row_of(t, b, row);
    const Size whole = b.columns / PANEL * PANEL, vectors = 2 * parts_of(b.columns, PANEL);
    if (t->mean) {
        const float *mean = t->mean + b.start, *gain = t->gain + b.start;
        STEP(n, whole, LANES) out[n / LANES] = (AT(source + n) - AT(mean + n)) * AT(gain + n);
        for (Size n = whole; n < vectors * LANES; n += LANES)
            out[n / LANES] =
                (load(source + n, b.columns - n) - load(mean + n, b.columns - n)) * load(gain + n, b.columns - n);
    } else {
        STEP(n, whole, PANEL) out[n / LANES] = AT(source + n), out[n / LANES + 1] = AT(source + n + LANES);
        for (Size n = whole; n < vectors * LANES; n += LANES) out[n / LANES] = load(source + n, b.columns - n);
    }
    if (t->kept) {
        const Size first = (b.top + row) * t->columns + b.start;
        const unsigned char *kept = t->kept + first / 8;
        const Mask bit = (Mask)1 << lane_numbers();
        STEP(n, vectors, 32 / LANES) {
            unsigned long long word;
            __builtin_memcpy(&word, kept + n * LANES / 8, 8);
            const Mask bits = (int)(word >> first % 8);
            UNROLLED EACH(part, 32 / LANES)
                out[n + part] = choose((bits & bit << (int)(part * LANES)) == 0, 0.f, out[n + part] + out[n + part]);
        }
    }
}

INLINE void dots_of_row(const int outputs, const Vector *row, Size vectors, const Vector *thin, const float *ahead,
                        float *out, Size stride, Size real) {
    Vector sums[10] = {0};
    ROLLED EACH(n, vectors) {
        __builtin_prefetch(ahead + n * LANES);
        UNROLLED EACH(output, outputs) sums[output] += row[n] * thin[n * outputs + output];
    }
    UNROLLED EACH(output, outputs)
        if (output < real) out[output * stride] = total(sums[output]);
}

// out[o][row] = Σ table[row][column] × thin[o][column]
EXPORT void thin_dots(const Thin *given, Size task, float *scratch) {
    const Thin t = *given;
    const Block b = block_of(&t, task);
    const Size vectors = parts_of(b.columns, LANES), group = t.outputs <= 4                      ? 4
                                                             : t.outputs == 9 || t.outputs == 10 ? 10
                                                                                                 : 8;
    Vector *row = (Vector *)scratch, *thin = (Vector *)(scratch + t.task_columns);
    STEP(first, t.outputs, group)
        EACH(output, group)
            EACH(n, vectors) {
                const float *source = t.thin + least(first + output, t.outputs - 1) * t.thin_stride + b.start;
                thin[first * vectors + n * group + output] = load(source + n * LANES, b.columns - n * LANES);
            }
    float *out = t.out + b.start / t.task_columns * t.outputs * t.rows + b.top;
    EACH(r, b.rows) {
        fetch(&t, b, r, row);
        STEP(first, t.outputs, group) switch (group) {
#define DOTS(count)                                                                                              \
    case count:                                                                                                  \
        dots_of_row(count, row, vectors, thin + first * vectors, row_of(&t, b, r + 2), out + first * t.rows + r, \
                    t.rows, t.outputs - first);                                                                  \
        break;
                DOTS(4) DOTS(8) DOTS(10)
            }
    }
}

const Vector *sums_of_block(const Thin *given, Block b, float *scratch) {
    enum { ROWS = 4 };
    const Thin t = *given;
    const Size vectors = 2 * parts_of(b.columns, PANEL), stride = t.task_columns / LANES;
    Vector *rows = (Vector *)scratch, *sums = rows + ROWS * stride;
    float *factors = (float *)(sums + t.outputs * stride);
    EACH(n, t.outputs * vectors) sums[n] = 0;
    STEP(top, b.rows, ROWS) {
        const float *ahead[ROWS];
        EACH(r, ROWS) {
            if (top + r < b.rows)
                fetch(&t, b, top + r, rows + r * stride);
            else
                EACH(n, vectors) rows[r * stride + n] = 0;
            ahead[r] = row_of(&t, b, top + ROWS + r);
            ROLLED EACH(output, t.outputs)
                factors[output * ROWS + r] =
                    top + r < b.rows ? t.thin[output * t.thin_stride + (b.top + top + r) * t.thin_step] : 0;
        }
        STEP(n, vectors, 2) {
            Vector values[ROWS][2], *sum = sums + n * t.outputs;
            UNROLLED EACH(r, ROWS) {
                UNROLLED STEP(line, PANEL, 16) __builtin_prefetch(ahead[r] + n * LANES + line);
                values[r][0] = rows[r * stride + n], values[r][1] = rows[r * stride + n + 1];
            }
            ROLLED EACH(output, t.outputs) {
                Vector low = sum[2 * output], high = sum[2 * output + 1];
                UNROLLED EACH(r, ROWS)
                    low += factors[output * ROWS + r] * values[r][0], high += factors[output * ROWS + r] * values[r][1];
                sum[2 * output] = low, sum[2 * output + 1] = high;
            }
        }
    }
    return sums;
}

// out[o][column] = Σ thin[o][row] × table[row][column]
EXPORT void thin_sums(const Thin *t, Size task, float *scratch) {
    const Block b = block_of(t, task);
    const Vector *sums = sums_of_block(t, b, scratch);
    float *out = t->out + b.top / t->task_rows * t->outputs * t->columns + b.start;
    EACH(output, t->outputs)
        STEP(n, b.columns, LANES) store(out + output * t->columns + n, sum_at(t, sums, output, n), b.columns - n);
}
