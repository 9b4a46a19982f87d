// PWᵀ and ZᵀP without writing the patches P out. A task keeps a panel of units in the cache from the weights to the
// pooled output, and transforms Winograd's kernels as it needs them: stored, they would be four times the weights.
#include "convolution.h"

#include "winograd.h"

INLINE Size tiles_across(const Patches *p) { return parts_of(p->columns, 4); }
INLINE Size tiles_an_image(const Patches *p) { return parts_of(p->rows, 4) * tiles_across(p); }
INLINE Size spectrum_stride(const Patches *p) { return spaced(36 * p->batch * tiles_an_image(p) * PANEL); }

// A square of an H×W×C image, for the channels of one vector. Whatever lies past an edge is 0.
INLINE void square(const int side, Vector *tile, const float *image, Size height, Size width, Size channels, Size y,
                   Size x, Size channel) {
    if (y + side <= height && x + side <= width && channel + LANES <= channels)
        UNROLLED EACH(i, side)
            UNROLLED EACH(j, side) tile[i * side + j] = AT(image + ((y + i) * width + x + j) * channels + channel);
    else
        ROLLED EACH(i, side)
            ROLLED EACH(j, side)
                tile[i * side + j] = load(image + ((y + i) * width + x + j) * channels + channel,
                                          y + i < height && x + j < width ? channels - channel : 0);
}

// A task is a panel of channels.
EXPORT void spectrum(const Patches *p, Size task, float *scratch) {
    const Size each = tiles_an_image(p), tiles = p->batch * each;
    Vector *out = (Vector *)(p->spectrum + task * spectrum_stride(p)), tile[36], half[36];
    // The 36 results lie far apart, so those of some tiles are collected, and then copied in runs.
    enum { RUN = 8 };
    Vector *run = (Vector *)scratch;
    STEP(first, tiles, RUN) {
        const Size count = least(RUN, tiles - first);
        EACH(n, 2 * count) {
            const Size t = first + n / 2, y = t % each / tiles_across(p) * 4, x = t % tiles_across(p) * 4;
            const float *image = p->images + t / each * p->height * p->width * p->channels;
            square(6, tile, image, p->height, p->width, p->channels, y, x, task * PANEL + n % 2 * LANES);
            EACH(j, 6) interpolate(tile + j, 6, half + j, 6);
            EACH(i, 6) interpolate(half + 6 * i, 1, run + 6 * i * 2 * RUN + n, 2 * RUN);
        }
        EACH(f, 36)
            ROLLED EACH(n, 2 * count) out[(f * tiles + first) * 2 + n] = run[f * 2 * RUN + n];
    }
}

typedef struct {
    Patches patches;
    Finish finish;
    const float *weight;
    float *out;
    Size units, group;  // A task is a panel of units for a group of images.
} Response;

// From one tap of a panel of Winograd's kernels to the next.
INLINE Size tap_stride(const Patches *p) { return (parts_of(p->channels, PANEL) * PANEL + 5) * PANEL; }

// 36 × tiles × PANEL, for some images and the kernels in `taps`. A gap makes the tiles odd, as `spaced` explains.
static void winograd_products(const Patches *p, Size first, Size count, const Vector *taps, Vector *kernels,
                              float *products) {
    const Size all = p->batch * tiles_an_image(p), tiles = count * tiles_an_image(p);
    const Size panels = parts_of(p->channels, PANEL), padded = tap_stride(p) / LANES;
    EACH(j, 6)
        for (Size n = 2 * p->channels; n < 2 * panels * PANEL; n++) kernels[j * padded + n] = 0;
    UNROLLED EACH(i, 6) {
        ROLLED EACH(n, 2 * p->channels) {
            Vector half[18];
            UNROLLED EACH(j, 3) evaluate(3, taps + j * padded + n, 3 * padded, half + j, 3);
            evaluate(3, half + 3 * i, 1, kernels + n, padded);
        }
        ROLLED EACH(j, 6) {
            const float *tile = p->spectrum + ((6 * i + j) * all + first * tiles_an_image(p)) * PANEL;
            const Left left = {tile, PANEL, PANEL, 1, panels, spectrum_stride(p)};
            multiply(&left, tiles, (float *)(kernels + j * padded), products + (6 * i + j) * (tiles | 1) * PANEL, PANEL,
                     0);
        }
    }
}

static void winograd_plane(const Patches *p, const Vector *products, Size tiles, Vector *plane) {
    EACH(n, 2 * tiles_an_image(p)) {
        const Size y = n / 2 / tiles_across(p) * 4, x = n / 2 % tiles_across(p) * 4;
        Vector half[24], tile[16];
        EACH(j, 6) moments(4, products + j * 2 * tiles + n, 12 * tiles, half + j, 6);
        EACH(i, 4) moments(4, half + 6 * i, 1, tile + 4 * i, 1);
        UNROLLED EACH(i, 4)
            UNROLLED EACH(j, 4)
                if (y + i < p->rows && x + j < p->columns)
                    plane[((y + i) * p->columns + x + j) * 2 + n % 2] = tile[4 * i + j];
    }
}

static void direct_plane(const Patches *p, Size image, const float *taps, float *plane) {
    const Size line = p->width * p->channels;
    const int is_one_line = p->side == 1 && p->stride == 1;
    Left left = {0, p->stride * p->channels, p->side * p->channels, 1, p->side, line};
    EACH(y, is_one_line ? 1 : p->rows) {
        left.values = p->images + (image * p->height + y * p->stride) * line;
        multiply(&left, is_one_line ? p->rows * p->columns : p->columns, taps, plane + y * p->columns * PANEL, PANEL,
                 0);
    }
}

EXPORT void respond(const Response *r, Size task, float *scratch) {
    const Patches *p = &r->patches;
    const Size panels = parts_of(r->units, PANEL), unit = task % panels * PANEL, first = task / panels * r->group;
    const Size count = least(r->group, p->batch - first), inputs = p->side * p->side * p->channels;
    const Size bordered = (p->rows + r->finish.lateral_side) * (p->columns + r->finish.lateral_side) * PANEL;
    float *plane = scratch, *spare = plane + bordered, *taps = spare + 2 * bordered;
    float *kernels = taps + 9 * tap_stride(p), *products = kernels + 6 * tap_stride(p);
    const float *weight = r->weight + unit * inputs;
    if (p->spectrum) {
        EACH(tap, 9)
            as_panel(taps + tap * tap_stride(p), weight + tap * p->channels, inputs, r->units - unit, p->channels);
        winograd_products(p, first, count, (Vector *)taps, (Vector *)kernels, products);
    } else
        as_panel(taps, weight, inputs, r->units - unit, inputs);
    EACH(n, count) {
        const Size each = tiles_an_image(p);
        if (p->spectrum)
            winograd_plane(p, (Vector *)products + 2 * n * each, count * each | 1, (Vector *)plane);
        else
            direct_plane(p, first + n, taps, plane);
        finish(&r->finish, p, first + n, unit, r->units, plane, spare, r->out);
    }
}

typedef struct {
    Patches patches;
    const float *activity;        // B×H×W×O
    const float *decay, *weight;  // If given, each unit's decay times its weights comes off the result.
    float *out;
    Size units;
} Correlation;

// ZᵀP, by the transposes of the response's transforms. A task is a panel of units.
EXPORT void correlate(const Correlation *c, Size task, float *scratch) {
    const Patches *p = &c->patches;
    const Size each = tiles_an_image(p), tiles = p->batch * each, unit = task * PANEL,
               units = least(PANEL, c->units - unit);
    const Size panels = parts_of(p->channels, PANEL),
               step = 2 * tiles + 2;  // The gap keeps the 36 in different sets of the cache.
    Vector *activity = (Vector *)scratch, *products = activity + 36 * step, *sums = products + 36 * (2 * PANEL + 2);
    Vector tile[16], half[24];
    EACH(n, 2 * tiles) {
        const Size t = n / 2, y = t % each / tiles_across(p) * 4, x = t % tiles_across(p) * 4;
        square(4, tile, c->activity + t / each * p->rows * p->columns * c->units, p->rows, p->columns, c->units, y, x,
               unit + n % 2 * LANES);
        EACH(j, 4) evaluate(4, tile + j, 4, half + j, 4);
        EACH(i, 6) evaluate(4, half + 4 * i, 1, activity + 6 * i * step + n, step);
    }
    EACH(panel, panels) {
        EACH(f, 36) {
            const Left left = {(float *)(activity + f * step), 1, tiles, PANEL, 1, 0};
            multiply(&left, units, p->spectrum + panel * spectrum_stride(p) + f * tiles * PANEL,
                     (float *)(products + f * (2 * PANEL + 2)), PANEL, 0);
        }
        EACH(n, 2 * units) {
            EACH(j, 6) moments(3, products + j * (2 * PANEL + 2) + n, 6 * (2 * PANEL + 2), half + j, 6);
            EACH(i, 3)
                moments(3, half + 6 * i, 1, sums + ((n / 2 * 9 + 3 * i) * panels + panel) * 2 + n % 2, 2 * panels);
        }
    }
    EACH(tap, 9 * units)
        STEP(channel, p->channels, LANES) {
            const Size place = (9 * unit + tap) * p->channels + channel, count = p->channels - channel;
            Vector sum = sums[2 * tap * panels + channel / LANES];
            store(c->out + place, c->decay ? sum - c->decay[unit + tap / 9] * load(c->weight + place, count) : sum,
                  count);
        }
}
