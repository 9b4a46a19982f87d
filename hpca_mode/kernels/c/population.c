// The locally connected layer's features, from a row for each pixel to a row for each feature. Columns are images.
#include "panel.h"

typedef struct {
    const float *pixels, *weight;  // The weights are sorted by place.
    const Size *fields, *starts, *units;  // Each place's pixels; where its units begin; and their own numbers.
    float *table;
    Size images, inputs;
    double beta;
} Places;

// z = |h|/√(β + Σ h²) for the units of one place.
EXPORT void populations(const Places *p, Size place, float *scratch) {
    const Size first = p->starts[place], units = p->starts[place + 1] - first, images = p->images;
    const Size width = parts_of(images, PANEL) * PANEL, stride = width + PANEL;
    const Left weight = plain_rows(p->weight + first * p->inputs, p->inputs, p->inputs);
    float *factors = scratch, *panel = factors + width, *responses = panel + p->inputs * PANEL;
    STEP(image, images, PANEL) {
        EACH(input, p->inputs) UNROLLED STEP(half, PANEL, LANES)
            AT(panel + input * PANEL + half) = load(p->pixels + p->fields[place * p->inputs + input] * images + image + half, images - image - half);
        multiply(&weight, units, panel, responses + image, stride, 0);
        Vector energy[2] = {0};
        EACH(unit, units) UNROLLED EACH(half, 2) {
            const Vector response = AT(responses + unit * stride + image + half * LANES);
            energy[half] += response * response;
        }
        UNROLLED EACH(half, 2) AT(factors + image + half * LANES) = 1 / root(energy[half] + (float)p->beta);
    }
    EACH(unit, units) {
        float *row = p->table + p->units[first + unit] * images, *next = p->table + p->units[first + least(unit + 1, units - 1)] * images;
        STEP(image, images, LANES) {
            __builtin_prefetch(next + image, 1);
            store(row + image, absolute(AT(responses + unit * stride + image)) * AT(factors + image), images - image);
        }
    }
}

typedef struct {
    const float *activity;
    float *pooled;
    Size images, groups, group, task_groups;
    double epsilon;
} Pooling;

// The root mean square of each group of consecutive units.
EXPORT void energies(const Pooling *p, Size task, float *sums) {
    const Size images = p->images;
    for (Size group = task * p->task_groups; group < least((task + 1) * p->task_groups, p->groups); group++) {
        STEP(image, images, LANES) AT(sums + image) = 0;
        EACH(member, p->group) STEP(image, images, LANES) {
            const Vector activity = load(p->activity + (group * p->group + member) * images + image, images - image);
            AT(sums + image) += activity * activity;
        }
        STEP(image, images, LANES)
            store(p->pooled + group * images + image, root(AT(sums + image) / (float)p->group + 1e-8f), images - image);
    }
}

// The layer norm over the groups, in place, for one vector of images.
EXPORT void layer_norm(const Pooling *p, Size task, float *scratch) {
    float *column = p->pooled + task * LANES;
    const Size count = p->images - task * LANES;
    Vector *values = (Vector *)scratch, origin = load(column, count), sum = 0, squares = 0;
    EACH(group, p->groups) sum += values[group] = load(column + group * p->images, count) - origin;
    const Vector mean = sum / (float)p->groups;
    EACH(group, p->groups) squares += (values[group] - mean) * (values[group] - mean);
    const Vector gain = 1 / root(squares / (float)p->groups + (float)p->epsilon);
    EACH(group, p->groups) store(column + group * p->images, (values[group] - mean) * gain, count);
}
