// The locally connected layer's features. A task takes a panel of images from their pixels to their pooled energies,
// with a row for each pixel or feature and a column for each image, so that all of it stays in the cache.
#include "panel.h"

typedef struct {
    const float *images, *weight;         // The weights are sorted by place.
    const Size *fields, *starts, *order;  // Each place's pixels; where its units begin; and their own numbers.
    float *out;
    Size count, pixels, places, inputs, units, group, groups;
    double beta, epsilon;
} Places;

// z = |h|/√(β + Σ h²) for the units of one place.
static void place_activity(const Places *p, Size place, const Vector *pixels, Vector *field, Vector *responses,
                           Vector *table) {
    const Size first = p->starts[place], units = p->starts[place + 1] - first, *order = p->order + first;
    Left weight = plain_rows(p->weight + first * p->inputs, p->inputs, p->inputs);
    weight.is_far = 1;
    EACH(input, p->inputs)
        UNROLLED EACH(half, 2) field[2 * input + half] = pixels[2 * p->fields[place * p->inputs + input] + half];
    EACH(unit, units)
        UNROLLED STEP(line, PANEL, 16) __builtin_prefetch((float *)(table + 2 * order[unit]) + line, 1, 2);
    multiply(&weight, units, (float *)field, (float *)responses, PANEL, 0);
    Vector energy[2] = {0};
    EACH(unit, units)
        UNROLLED EACH(half, 2) energy[half] += responses[2 * unit + half] * responses[2 * unit + half];
    const Vector factor[2] = {1 / root(energy[0] + (float)p->beta), 1 / root(energy[1] + (float)p->beta)};
    EACH(unit, units)
        UNROLLED EACH(half, 2) table[2 * order[unit] + half] = absolute(responses[2 * unit + half]) * factor[half];
}

// The root mean square of each group of consecutive units, and then the layer norm over the groups.
static void pool_energies(const Places *p, const Vector *activity, Vector *pooled) {
    EACH(group, p->groups) {
        Vector energy[2] = {0};
        EACH(member, p->group)
            UNROLLED EACH(half, 2) energy[half] += activity[2 * member + half] * activity[2 * member + half];
        UNROLLED EACH(half, 2) pooled[2 * group + half] = root(energy[half] / (float)p->group + 1e-8f);
        activity += 2 * p->group;
    }
    EACH(half, 2) {
        Vector *values = pooled + half, origin = values[0], sum = 0, squares = 0;
        EACH(group, p->groups) sum += values[2 * group] -= origin;
        const Vector mean = sum / (float)p->groups;
        EACH(group, p->groups) squares += (values[2 * group] - mean) * (values[2 * group] - mean);
        const Vector gain = 1 / root(squares / (float)p->groups + (float)p->epsilon);
        EACH(group, p->groups) values[2 * group] = (values[2 * group] - mean) * gain;
    }
}

EXPORT void populations(const Places *p, Size task, float *scratch) {
    const Size count = least(PANEL, p->count - task * PANEL), width = p->units + p->groups;
    Vector *table = (Vector *)scratch, *pixels = table + 2 * width, *field = pixels + 2 * p->pixels;
    as_panel((float *)pixels, p->images + task * PANEL * p->pixels, p->pixels, count, p->pixels);
    EACH(place, p->places) place_activity(p, place, pixels, field, field + 2 * p->inputs, table);
    if (p->groups) pool_energies(p, table, table + 2 * p->units);
    float *out = p->out + task * PANEL * width;
    STEP(start, width, 32) {
        EACH(image, count)
            STEP(line, 32, 16) __builtin_prefetch(out + image * width + start + 96 + line, 1);
        transpose(out + start, width, scratch + start * PANEL, PANEL, least(32, width - start), count);
    }
}
