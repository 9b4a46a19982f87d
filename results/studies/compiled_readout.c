/* A linear readout's logits and gradient on a locally connected layer, 16 images at a time.
 *
 * compiled_readout.py builds and calls this, and prepares every array. It needs the vector extensions of GCC or Clang.
 * A row is one feature of the 16 images. The rows of each population, and those of the pools, are padded to whole blocks.
 */
#include <math.h>
#include <stdint.h>
#include <string.h>

enum { LANES = 8, TILE = 2 * LANES, BLOCK = 6, CLASS_ROWS = 2 * BLOCK };
typedef float Lanes __attribute__((vector_size(4 * LANES), aligned(4)));
typedef int32_t Flags __attribute__((vector_size(4 * LANES)));
typedef union { Lanes half[2]; float at[TILE]; } Row;

typedef struct {
    int64_t pixels, field, places, pools, group, classes;
    double beta, input_gain, feature_gain;
    const int64_t *fields;  /* places × field: the pixels that a place reads */
    const int64_t *starts;  /* the first row of each place, then that of the pools, then the end */
    const int64_t *feature; /* each row's number among the features */
    const int64_t *pool;    /* each unit row's pool, or `pools` if it has none */
    const float *weight;    /* unit rows × field */
} Layer;

/* out[i] += Σₖ left[i·down + k·across] right[k], for one block. Its sums fill 12 of AVX2's 16 registers. */
static inline void multiply(Row *out, int add, const float *left, int64_t down, int64_t across, const Row *right, int64_t n) {
    Lanes sum[BLOCK][2];
    for (int i = 0; i < BLOCK; i++)
        for (int h = 0; h < 2; h++) sum[i][h] = add ? out[i].half[h] : (Lanes){0};
    for (int64_t k = 0; k < n; k++)
        for (int i = 0; i < BLOCK; i++)
            for (int h = 0; h < 2; h++) sum[i][h] += left[i * down + k * across] * right[k].half[h];
    for (int i = 0; i < BLOCK; i++)
        for (int h = 0; h < 2; h++) out[i].half[h] = sum[i][h];
}

/* Bit b of `kept` says whether image b keeps this feature. */
static inline void drop(Row *row, uint16_t kept, float gain) {
    const Flags bit = {1, 2, 4, 8, 16, 32, 64, 128};
    for (int h = 0; h < 2; h++) row->half[h] = (Lanes)((Flags)(row->half[h] * gain) & ((bit << h * LANES & kept) != 0));
}

/* z = |h|/√(β + Σ h²) for one place. Each z² is added to its pool's energy before dropout. */
static void population(const Layer *layer, int64_t place, const Row *images, const uint16_t *kept, Row *rows, Row *energy) {
    const int64_t field = layer->field, first = layer->starts[place], end = layer->starts[place + 1];
    const float gain = layer->feature_gain;
    Row patch[field], factor = {0};
    for (int64_t k = 0; k < field; k++) patch[k] = images[layer->fields[place * field + k]];
    for (int64_t r = first; r < end; r += BLOCK) multiply(rows + r, 0, layer->weight + r * field, field, 1, patch, field);
    for (int64_t r = first; r < end; r++)
        for (int h = 0; h < 2; h++) factor.half[h] += rows[r].half[h] * rows[r].half[h];
    for (int b = 0; b < TILE; b++) factor.at[b] = 1 / sqrtf(factor.at[b] + (float)layer->beta);
    for (int64_t r = first; r < end; r++) {
        for (int h = 0; h < 2; h++) {
            Lanes z = (Lanes)((Flags)rows[r].half[h] & INT32_MAX) * factor.half[h];
            energy[layer->pool[r]].half[h] += z * z;
            rows[r].half[h] = z;
        }
        drop(rows + r, kept[layer->feature[r]], gain);
    }
}

/* Each pool's root mean square, layer-normalised with torch's ε. */
static void pooled(const Layer *layer, const Row *energy, const uint16_t *kept, Row *rows) {
    const int64_t pools = layer->pools, first = layer->starts[layer->places];
    double mean[TILE] = {0}, square[TILE] = {0}, factor[TILE];
    rows += first;
    for (int64_t p = 0; p < pools; p++)
        for (int b = 0; b < TILE; b++) {
            double root = rows[p].at[b] = sqrtf(energy[p].at[b] / (float)layer->group + 1e-8f);
            mean[b] += root, square[b] += root * root;
        }
    for (int b = 0; b < TILE; b++) mean[b] /= pools, factor[b] = 1 / sqrt(square[b] / pools - mean[b] * mean[b] + 1e-5);
    for (int64_t p = 0; p < pools; p++) {
        for (int b = 0; b < TILE; b++) rows[p].at[b] = (rows[p].at[b] - mean[b]) * factor[b];
        drop(rows + p, kept[layer->feature[first + p]], layer->feature_gain);
    }
}

/* The cross-entropy's gradient for one image, with the floor that keeps its tails from going denormal. */
static Row error_of(const float *logits, int64_t classes, int64_t label) {
    Row error = {0};
    float top = logits[0], total = 0;
    for (int c = 1; c < classes; c++) top = fmaxf(top, logits[c]);
    for (int c = 0; c < classes; c++) total += error.at[c] = expf(fmaxf(logits[c] - top, -30));
    for (int c = 0; c < classes; c++) error.at[c] = error.at[c] / total - (c == label);
    return error;
}

/* Writes `logits` (tiles·16 × classes) and adds to `gradient`. It and `head` hold a row's classes in one Row, and end
 * with a block that starts with the bias. `work` is a Row for each row of theirs, each pixel and each pool, and one more.
 */
void learn(const Layer *layer, int64_t tiles, const float *views, const uint8_t *kept_pixels, const uint16_t *kept_features,
           int64_t features, const int64_t *labels, const Row *head, Row *work, float *logits, Row *gradient) {
    const int64_t pixels = layer->pixels, classes = layer->classes, bias = layer->starts[layer->places + 1];
    const float gain = layer->input_gain;
    Row *rows = work, *images = rows + bias + BLOCK, *energy = images + pixels;
    for (int b = 0; b < TILE; b++) rows[bias].at[b] = 1;
    for (int64_t tile = 0; tile < tiles; tile++) {
        Row sums[CLASS_ROWS] = {0}, errors[TILE];
        for (int64_t from = 0; from < pixels; from += 64)
            for (int b = 0; b < TILE; b++)
                for (int64_t p = from; p < from + 64 && p < pixels; p++)
                    images[p].at[b] = views[b * pixels + p] * gain * kept_pixels[b * pixels + p];
        memset(energy, 0, (layer->pools + 1) * sizeof(Row));
        for (int64_t place = 0; place <= layer->places; place++) {
            const int64_t first = layer->starts[place], count = layer->starts[place + 1] - first;
            if (place < layer->places) population(layer, place, images, kept_features, rows, energy);
            else pooled(layer, energy, kept_features, rows);
            for (int c = 0; c < classes; c += BLOCK) multiply(sums + c, 1, head[first].at + c, 1, TILE, rows + first, count);
        }
        for (int b = 0; b < TILE; b++, logits += classes) {
            for (int c = 0; c < classes; c++) logits[c] = sums[c].at[b] + head[bias].at[c];
            errors[b] = error_of(logits, classes, labels[b]);
        }
        for (int64_t r = 0; r <= bias; r += BLOCK) multiply(gradient + r, 1, rows[r].at, TILE, 1, errors, TILE);
        views += TILE * pixels, kept_pixels += TILE * pixels, kept_features += features, labels += TILE;
    }
}
