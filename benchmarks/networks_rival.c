/* The focused gamma net learning on line, as one would write it by hand: one input, K stages, H tanh
   units and a linear output. networks_rival.py defines the sizes, steps and formats. */

#include <math.h>
#include <stdint.h>
#include <string.h>

/* `values` holds layer 1's weights (tap by tap) and biases, layer 2's, and mu. */
#define UNPACK(type)                                                                              \
    struct { type w1[K + 1][H], b1[H], w2[H], b2, mu; } n;                                        \
    type x[K + 1] = {0}, alpha[K + 1] = {0};                                                      \
    memcpy(&n, values, sizeof n)

void learn_float(const double *u, const double *d, double *out, int64_t count, const double *values,
                 const void *unused) {
    UNPACK(double);
    const double step = 1.0 / (1 << WEIGHT_SHIFT), mu_step = 1.0 / (1 << MU_SHIFT);
    for (int64_t t = 0; t < count; t++) {
        double h[H], delta[H], y = n.b2, gradient = 0;
        x[0] = u[t];
        for (int j = 0; j < H; j++) h[j] = n.b1[j];
        for (int k = 0; k <= K; k++)
            for (int j = 0; j < H; j++) h[j] += n.w1[k][j] * x[k];
        for (int j = 0; j < H; j++) h[j] = tanh(h[j]);
        for (int j = 0; j < H; j++) y += n.w2[j] * h[j];
        const double e = d[t] - y;
        out[t] = y;
        for (int j = 0; j < H; j++) {
            delta[j] = e * n.w2[j] * (1 - h[j] * h[j]);
            n.w2[j] += step * e * h[j];
            n.b1[j] += step * delta[j];
        }
        n.b2 += step * e;
        for (int k = 0; k <= K; k++) {
            double back = 0;
            for (int j = 0; j < H; j++) back += n.w1[k][j] * delta[j];
            for (int j = 0; j < H; j++) n.w1[k][j] += step * delta[j] * x[k];
            gradient += back * alpha[k];
        }
        for (int k = K; k > 0; k--) {
            const double drop = x[k - 1] - x[k];
            alpha[k] += n.mu * (alpha[k - 1] - alpha[k]) + drop;
            x[k] += n.mu * drop;
        }
        n.mu += mu_step * gradient;
        n.mu = n.mu < MU_MIN ? MU_MIN : n.mu > MU_MAX ? MU_MAX : n.mu;
    }
}

/* Drops `bits` bits, ties to even. */
static inline int64_t rounded(int64_t v, int bits) {
    if (bits <= 0) return v * ((int64_t)1 << -bits);
    return (v + ((int64_t)1 << (bits - 1)) - 1 + ((v >> bits) & 1)) >> bits;
}

static inline int64_t held(int64_t v, int64_t low, int64_t high) {
    return v < low ? low : v > high ? high : v;
}

#define MAX(a, b) ((a) > (b) ? (a) : (b))
#define FIT(s, v) held(v, s##_LOW, s##_HIGH)
#define LOAD(s, v) FIT(s, llrint((v) * s##_SCALE))
/* `f` is the fraction bits of `v`. */
#define CAST(s, v, f) FIT(s, rounded(v, (f) - s##_F))
#define ADD(s, r, v, f) FIT(s, (r) + rounded(v, (f) - s##_F))
/* The exact sum of two values, cast. */
#define CAST2(s, a, fa, b, fb)                                                                    \
    CAST(s, rounded(a, (fa) - MAX(fa, fb)) + rounded(b, (fb) - MAX(fa, fb)), MAX(fa, fb))

void learn_fixed(const double *u, const double *d, double *out, int64_t count,
                 const int64_t *values, const int32_t *table) {
    UNPACK(int64_t);
    for (int64_t t = 0; t < count; t++) {
        int64_t v[K + 1], c1[K + 1][H], c2[H], h[H] = {0}, delta[H], y = 0, gradient = 0;
        const int64_t m = CAST(MEMORY_MU_OPERAND, n.mu, MEMORY_MU_F);
        x[0] = rounded(LOAD(INPUT, u[t]), INPUT_F - MEMORY_TAP_F);
        for (int k = 0; k <= K; k++) {
            v[k] = CAST(MEMORY_OUTPUT, x[k], MEMORY_TAP_F);
            for (int j = 0; j < H; j++) {
                c1[k][j] = CAST(LAYER1_WEIGHT_OPERAND, n.w1[k][j], LAYER1_WEIGHT_F);
                h[j] += c1[k][j] * v[k];
            }
        }
        for (int j = 0; j < H; j++) {
            const int f = LAYER1_WEIGHT_OPERAND_F + MEMORY_OUTPUT_F;
            h[j] = table[CAST2(LAYER1_SUM, h[j], f, n.b1[j], LAYER1_BIAS_F) - LAYER1_SUM_LOW];
            c2[j] = CAST(LAYER2_WEIGHT_OPERAND, n.w2[j], LAYER2_WEIGHT_F);
            y += c2[j] * h[j];
        }
        y = CAST2(LAYER2_OUTPUT, y, LAYER2_WEIGHT_OPERAND_F + LAYER1_OUTPUT_F, n.b2, LAYER2_BIAS_F);
        const int64_t e = CAST2(ERROR, LOAD(DESIRED, d[t]), DESIRED_F, -y, LAYER2_OUTPUT_F);
        out[t] = y / LAYER2_OUTPUT_SCALE;
        for (int j = 0; j < H; j++) {
            const int64_t back = CAST(LAYER1_ERROR, c2[j] * e, LAYER2_WEIGHT_OPERAND_F + ERROR_F);
            const int64_t slope = CAST2(LAYER1_SLOPE, 1, 0, -h[j] * h[j], 2 * LAYER1_OUTPUT_F);
            delta[j] = CAST(LAYER1_DELTA, back * slope, LAYER1_ERROR_F + LAYER1_SLOPE_F);
            n.w2[j] = ADD(LAYER2_WEIGHT, n.w2[j], e * h[j], ERROR_F + LAYER1_OUTPUT_F + WEIGHT_SHIFT);
            n.b1[j] = ADD(LAYER1_BIAS, n.b1[j], delta[j], LAYER1_DELTA_F + WEIGHT_SHIFT);
        }
        n.b2 = ADD(LAYER2_BIAS, n.b2, e, ERROR_F + WEIGHT_SHIFT);
        for (int k = 0; k <= K; k++) {
            const int f = LAYER1_DELTA_F + MEMORY_OUTPUT_F + WEIGHT_SHIFT;
            int64_t back = 0;
            for (int j = 0; j < H; j++) back += c1[k][j] * delta[j];
            for (int j = 0; j < H; j++) n.w1[k][j] = ADD(LAYER1_WEIGHT, n.w1[k][j], delta[j] * v[k], f);
            gradient += CAST(MEMORY_ERROR, back, LAYER1_WEIGHT_OPERAND_F + LAYER1_DELTA_F) * alpha[k];
        }
        for (int k = K; k > 0; k--) {
            const int f = MEMORY_MU_OPERAND_F + MEMORY_SENSITIVITY_F;
            const int64_t drop = x[k - 1] - x[k];
            const int64_t change = m * (alpha[k - 1] - alpha[k]) + rounded(drop, MEMORY_TAP_F - f);
            alpha[k] = ADD(MEMORY_SENSITIVITY, alpha[k], change, f);
            x[k] = ADD(MEMORY_TAP, x[k], m * drop, MEMORY_MU_OPERAND_F + MEMORY_TAP_F);
        }
        const int dropped = MEMORY_ERROR_F + MEMORY_SENSITIVITY_F + MU_SHIFT - MEMORY_MU_F;
        n.mu = held(n.mu + rounded(gradient, dropped), MU_LOW, MU_HIGH);
    }
}
