// Winograd's minimal filtering F(4, 3), along one axis: six products give four outputs, not twelve.
//
//     y = Aᵀ[(G w) ⊙ (Bᵀ x)]        A, G and B⁻¹ evaluate polynomials at 0, ±P, ±Q and infinity
//
// Reciprocal points keep the transforms well conditioned, and the rounding error near a direct sum's.
#pragma once
#include "vector.h"

#define P (2.f / 3)
#define Q 1.5f

// G for three terms, and A for four. The terms lie `step` vectors apart, and so do the results.
INLINE void evaluate(const int terms, const Vector *in, Size in_step, Vector *out, Size step) {
    const Vector c0 = in[0], c1 = in[in_step], c2 = in[2 * in_step], last = in[(terms - 1) * in_step];
    out[0] = c0, out[5 * step] = last;
    UNROLLED EACH(pair, 2) {
        const float point = pair ? Q : P;
        Vector even = c0 + point * point * c2, odd = terms == 4 ? c1 + point * point * last : c1;
        out[(2 * pair + 1) * step] = even + point * odd, out[(2 * pair + 2) * step] = even - point * odd;
    }
}

// Gᵀ for three terms, and Aᵀ for four.
INLINE void moments(const int terms, const Vector *in, Size in_step, Vector *out, Size step) {
    const Vector sum_p = in[in_step] + in[2 * in_step], sum_q = in[3 * in_step] + in[4 * in_step];
    const Vector gap_p = in[in_step] - in[2 * in_step], gap_q = in[3 * in_step] - in[4 * in_step];
    out[0] = in[0] + sum_p + sum_q;
    out[step] = P * gap_p + Q * gap_q;
    out[2 * step] = P * P * sum_p + Q * Q * sum_q;
    if (terms == 4) out[3 * step] = P * P * P * gap_p + Q * Q * Q * gap_q;
    out[(terms - 1) * step] += in[5 * in_step];
}

// Bᵀ, whose rows are the coefficients of Lagrange's polynomials.
INLINE void interpolate(const Vector *in, Size in_step, Vector *out, Size step) {
    const Vector x1 = in[in_step], x2 = in[2 * in_step], x3 = in[3 * in_step], x4 = in[4 * in_step];
    out[0] = in[0] - (P * P + Q * Q) * x2 + x4, out[5 * step] = x1 - (P * P + Q * Q) * x3 + in[5 * in_step];
    UNROLLED EACH(pair, 2) {
        const float point = pair ? Q : P, other = pair ? P * P : Q * Q,
                    scale = 0.5f / (point * point * (point * point - other));
        Vector even = scale * (x4 - other * x2), odd = x3 - other * x1;
        out[(2 * pair + 1) * step] = even + scale * point * odd,
                             out[(2 * pair + 2) * step] = even - scale * point * odd;
    }
}
