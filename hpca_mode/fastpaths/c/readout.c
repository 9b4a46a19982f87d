// One step of a linear readout under Adam: `thin_dots` with the weights, then `readout_errors`, then `readout_update`.
#include "thin.h"

typedef struct {
    float *values, *mean, *square;
    float *gradient;  // From the earlier parts of the batch. Null if it is one part.
} Trained;

typedef struct {
    Thin features;
    Trained weight, bias;
    const Size *labels;
    float *logits, *errors;  // rows × classes, and classes × rows
    Size batch, is_last_part;
    double smoothing, floor;
    double beta1, beta2, epsilon, step_size, correction;  // The last two undo the moments' start at 0.
} Readout;

INLINE void adam(const Readout *r, Trained trained, Size place, Size count, Vector gradient) {
    if (trained.gradient) gradient += load(trained.gradient + place, count);
    if (!r->is_last_part) return store(trained.gradient + place, gradient, count);
    Vector mean = load(trained.mean + place, count), square = load(trained.square + place, count);
    mean += (float)(1 - r->beta1) * (gradient - mean);
    square = (float)r->beta2 * square + (float)(1 - r->beta2) * gradient * gradient;
    const Vector change = (float)r->step_size * mean / (root(square) * (float)r->correction + (float)r->epsilon);
    store(trained.values + place, load(trained.values + place, count) - change, count);
    store(trained.mean + place, mean, count), store(trained.square + place, square, count);
}

// The logits, the gradient of their mean cross-entropy, and the bias's step. It is one task.
EXPORT void readout_errors(const Readout *r, Size task, float *scratch) {
    const Size rows = r->features.rows, classes = r->features.outputs;
    const Size shares = parts_of(r->features.columns, r->features.task_columns);
    const float smoothing = r->smoothing, floor = r->floor;
    Vector *values = (Vector *)scratch, *of_bias = values + classes;
    EACH(class, classes) of_bias[class] = 0;
    STEP(row, rows, LANES) {
        const Size count = least(LANES, rows - row);
        Vector most = -__builtin_inff(), sum = 0;
        EACH(class, classes) {
            Vector logit = 0;
            EACH(share, shares) logit += load(r->features.out + (share * classes + class) * rows + row, count);
            values[class] = logit += r->bias.values[class];
            most = larger(logit, most);
            ROLLED EACH(lane, count) r->logits[(row + lane) * classes + class] = logit[lane];
        }
        EACH(class, classes) sum += values[class] = two_to(larger(values[class] - most, floor) / LN2);
        Mask labels = 0;
        ROLLED EACH(lane, count) labels[lane] = r->labels[row + lane];
        EACH(class, classes) {
            Vector error = values[class] / sum - choose(labels == (int)class, 1 - smoothing, 0.f) - smoothing / classes;
            error = choose(lane_numbers() < (int)count, error / (float)r->batch, 0.f);
            store(r->errors + class * rows + row, error, count);
            of_bias[class] += error;
        }
    }
    EACH(class, classes) adam(r, r->bias, class, 1, total(of_bias[class]));
}

// The weights' gradient never leaves the cache. A task is all rows of some columns.
EXPORT void readout_update(const Readout *given, Size task, float *scratch) {
    const Readout r = *given;
    Thin t = r.features;
    t.thin = r.errors, t.thin_stride = t.rows, t.thin_step = 1;
    const Block b = block_of(&t, task);
    const Vector *sums = sums_of_block(&t, b, scratch);
    EACH(class, t.outputs)
        STEP(n, b.columns, LANES) {
            const Size place = class * t.columns + b.start + n;
            if (r.is_last_part)
                UNROLLED EACH(array, 3)
                    __builtin_prefetch(
                        (float *[]){r.weight.values, r.weight.mean, r.weight.square}[array] + place + t.columns, 1);
            adam(&r, r.weight, place, b.columns - n, sum_at(&t, sums, class, n));
        }
}
