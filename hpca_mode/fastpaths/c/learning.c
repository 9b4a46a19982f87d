// The elementwise parts of a Hebbian step. Each task is some rows of a matrix, and passes over memory once.
#include "vector.h"

typedef struct {
    const float *values;
    Size rows, columns, task_rows;
} Matrix;

#define ROWS_OF_TASK(row, matrix) \
    for (Size row = task * (matrix).task_rows; row < least((task + 1) * (matrix).task_rows, (matrix).rows); row++)

typedef struct {
    Matrix response;
    float *out;
    double temperature, floor;
} Softmax;

// softmax(tU), negated everywhere but at the first of the largest.
EXPORT void signed_softmax(const Softmax *s, Size task, float *scratch) {
    const Size columns = s->response.columns;
    const float scale = s->temperature / LN2, floor = s->floor / LN2;
    ROWS_OF_TASK(row, s->response) {
        const float *response = s->response.values + row * columns;
        float *out = s->out + row * columns;
        Vector most = response[0], sum = 0;
        STEP(n, columns, LANES)
            most =
                larger(choose(lane_numbers() < (int)(columns - n), load(response + n, columns - n), response[0]), most);
        const float peak = largest(most);
        Mask first = (int)columns - 1;
        STEP(n, columns, LANES) {
            const Mask real = lane_numbers() < (int)(columns - n), place = lane_numbers() + (int)n;
            const Vector values = load(response + n, columns - n), exponent = (values - peak) * scale;
            const Vector share = two_to(choose(exponent < floor, floor, exponent));
            first = __builtin_elementwise_min(first, values == peak ? place : first);
            sum += choose(real, share, 0.f);
            store(out + n, share, columns - n);
        }
        const float inverse = 1 / total(sum);
        STEP(n, columns, LANES) store(out + n, load(out + n, columns - n) * -inverse, columns - n);
        out[__builtin_reduce_min(first)] = inverse;
    }
}

typedef struct {
    Matrix update;
    float *peaks;  // One for each task.
} Peaks;

EXPORT void peaks(const Peaks *p, Size task, float *scratch) {
    const Size first = task * p->update.task_rows,
               count = least(p->update.task_rows, p->update.rows - first) * p->update.columns;
    const float *values = p->update.values + first * p->update.columns;
    Mask most = 0;  // As whole numbers, the sizes of floats keep their order, and a NaN is the largest.
    STEP(n, count, LANES) most = __builtin_elementwise_max(most, (Mask)absolute(load(values + n, count - n)));
    p->peaks[task] = ((Vector)(Mask)__builtin_reduce_max(most))[0];
}

typedef struct {
    Matrix update;
    float *weight;
    double rate;
    Size adaptive;
} Step;

// W[j] += rate × G[j], and for an adaptive step times (|‖W[j]‖ − 1| + 1e-10)^½.
EXPORT void step(const Step *s, Size task, float *scratch) {
    const Size columns = s->update.columns;
    ROWS_OF_TASK(row, s->update) {
        const float *update = s->update.values + row * columns;
        float *weight = s->weight + row * columns, rate = s->rate;
        if (s->adaptive) {
            Vector squares[4] = {0};
            STEP(n, columns, 4 * LANES)
                UNROLLED EACH(part, 4) {
                    const Vector values = load(weight + n + part * LANES, columns - n - part * LANES);
                    __builtin_prefetch(update + n + part * LANES);
                    squares[part] += values * values;
                }
            const float length = __builtin_sqrtf(total(squares[0] + squares[1] + squares[2] + squares[3]));
            rate *= __builtin_sqrtf(__builtin_fabsf(length - 1) + 1e-10f);
        }
        STEP(n, columns, LANES)
            store(weight + n, load(weight + n, columns - n) + rate * load(update + n, columns - n), columns - n);
    }
}
