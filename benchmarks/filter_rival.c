/* The adaptive gamma filter as an engineer would write it in C: every format, mode and the order
 * are compile-time constants, and samples are doubles in and out. It counts no overflows.
 *
 * Each signal S has S_F fraction bits, and the codes S_MIN to S_MAX; filter_rival.py defines them.
 * `word` is a 64-bit integer, or a 128-bit one where the formats need it.
 */
#include <math.h>
#include <stdint.h>

typedef WORD word;
enum { FLOOR, CEIL, TOWARD_ZERO, HALF_UP, HALF_AWAY, HALF_EVEN };
enum { BY_LADDER, BY_TAP, BY_LAST_TAP };
#define STAGES (K + (FORM != BY_LADDER))

static inline word rounded(word v, int dropped) {
    if (dropped <= 0) return v * ((word)1 << -dropped);
    word half = (word)1 << (dropped - 1), full = ((word)1 << dropped) - 1;
    switch (ROUNDING) {
    case FLOOR: return v >> dropped;
    case CEIL: return (v + full) >> dropped;
    case TOWARD_ZERO: return (v + (v < 0 ? full : 0)) >> dropped;
    case HALF_UP: return (v + half) >> dropped;
    case HALF_AWAY: return (v + half - (v < 0)) >> dropped;
    default: return (v + half - 1 + ((v >> dropped) & 1)) >> dropped;
    }
}

static inline int64_t clamp(int64_t v, int64_t low, int64_t high) {
    return v < low ? low : v > high ? high : v;
}

#define ROUND(S, v, fraction) ((int64_t)rounded(v, (fraction) - S##_F))
#define FIT(S, v) clamp(v, S##_MIN, S##_MAX)
#define CAST(S, v, fraction) FIT(S, ROUND(S, v, fraction))
#define LOAD(S, v) FIT(S, (int64_t)rint((v) * ldexp(1, S##_F)))

/* input and tap share a format, as do desired and output. */
void gamma_filter(const double *u, const double *d, double *out, int64_t count) {
    int64_t x[STAGES + 1] = {0}, alpha[K + 1] = {0}, w[K + 1] = {0}, mu = MU_START;
    for (int64_t n = 0; n < count; n++) {
        x[0] = LOAD(TAP, u[n]);
        int64_t m = CAST(MU_OPERAND, mu, MU_F);
        word sum = 0, slope = 0;
        for (int k = 0; k <= K; k++) {
            int64_t c = CAST(WEIGHT_OPERAND, w[k], WEIGHT_F);
            sum += (word)c * x[k];
            if (FORM == BY_LADDER) slope += (word)c * alpha[k];
            else if (FORM == BY_TAP || k == K) slope += (word)(k * c) * (x[k] - x[k + 1]);
        }
        int64_t y = CAST(OUTPUT, sum, WEIGHT_OPERAND_F + TAP_F);
        int64_t e = CAST(ERROR, LOAD(OUTPUT, d[n]) - y, OUTPUT_F);
        int64_t g = CAST(GRADIENT, slope,
                         WEIGHT_OPERAND_F + (FORM == BY_LADDER ? SENSITIVITY_F : TAP_F));
        out[n] = y * ldexp(1, -OUTPUT_F);
        for (int k = 0; k <= K; k++)
            w[k] = FIT(WEIGHT, w[k] + ROUND(WEIGHT, (word)e * x[k], ERROR_F + TAP_F + WEIGHT_SHIFT));
        mu = clamp(mu + ROUND(MU, (word)e * g, ERROR_F + GRADIENT_F + MU_SHIFT), MU_LOW, MU_HIGH);
        for (int k = STAGES; k >= 1; k--) {
            int64_t drop = x[k - 1] - x[k];
            if (FORM == BY_LADDER) {
                int fraction = MU_OPERAND_F + SENSITIVITY_F;
                word change = (word)m * (alpha[k - 1] - alpha[k]) +
                              drop * ((word)1 << (fraction - TAP_F));
                alpha[k] = FIT(SENSITIVITY, alpha[k] + ROUND(SENSITIVITY, change, fraction));
            }
            x[k] = FIT(TAP, x[k] + ROUND(TAP, (word)m * drop, MU_OPERAND_F + TAP_F));
        }
    }
}
