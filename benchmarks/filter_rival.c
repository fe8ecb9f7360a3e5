/* The adaptive filter as an engineer would write it in C: the memory, the order, and every format
 * and mode are compile-time constants, and samples are doubles in and out. It counts no overflows.
 *
 * Each signal S has S_F fraction bits, and the codes S_MIN to S_MAX; filter_rival.py defines them.
 * `word` is a 64-bit integer, or a 128-bit one where the formats need it.
 */
#include <math.h>
#include <stdint.h>

typedef WORD word;
enum { FLOOR, CEIL, TOWARD_ZERO, HALF_UP, HALF_AWAY, HALF_EVEN };
enum { GAMMA, LAGUERRE, GAMMA2, FIR };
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

#define ONE ((word)1 << MU_OPERAND_F)
#define STAGE_F (MU_OPERAND_F + TAP_F)
#define ALPHA_F (MU_OPERAND_F + SENSITIVITY_F)
#define TO_ALPHA ((word)1 << (ALPHA_F - TAP_F))
#define STEP(S, v, change, fraction) FIT(S, (v) + ROUND(S, change, fraction))

/* The sum over the taps that becomes a parameter's gradient. */
static inline int64_t gradient(word slope) {
    return CAST(GRADIENT, slope, WEIGHT_OPERAND_F + (FORM == BY_LADDER ? SENSITIVITY_F : TAP_F));
}

static inline void gamma_stages(int64_t *x, int64_t *alpha, int64_t m) {
    for (int k = STAGES; k >= 1; k--) {
        int64_t drop = x[k - 1] - x[k];
        if (FORM == BY_LADDER) {
            word change = (word)m * (alpha[k - 1] - alpha[k]) + drop * TO_ALPHA;
            alpha[k] = STEP(SENSITIVITY, alpha[k], change, ALPHA_F);
        }
        x[k] = STEP(TAP, x[k], (word)m * drop, STAGE_F);
    }
}

/* The gain ahead of the first stage is 1. */
static inline void laguerre_stages(int64_t *x, int64_t m) {
    int64_t before = x[1];
    x[1] = CAST(TAP, before * ONE + (word)m * (x[0] - before), STAGE_F);
    for (int k = 2; k <= STAGES; k++) {
        int64_t own = x[k];
        x[k] = CAST(TAP, before * ONE + (ONE - m) * (own - x[k - 1]), STAGE_F);
        before = own;
    }
}

/* One pair of a cascade, with what drives it besides. mu and nu share their formats. */
#define PAIR(S, v, drive_p, drive_q, fraction)                                          \
    do {                                                                                \
        int64_t p = v[k], q = v[k + 1];                                                 \
        v[k] = STEP(S, p, (word)m * (v[k - 1] - p) - (word)nu * q + drive_p, fraction); \
        v[k + 1] = STEP(S, q, (word)nu * p - (word)m * q + drive_q, fraction);          \
    } while (0)

static inline void gamma2_stages(int64_t *x, int64_t *alpha, int64_t *beta, int64_t m, int64_t nu) {
    for (int k = K - 1; k >= 1; k -= 2) {
        PAIR(SENSITIVITY, alpha, (x[k - 1] - x[k]) * TO_ALPHA, -x[k + 1] * TO_ALPHA, ALPHA_F);
        PAIR(SENSITIVITY, beta, -x[k + 1] * TO_ALPHA, x[k] * TO_ALPHA, ALPHA_F);
        PAIR(TAP, x, 0, 0, STAGE_F);
    }
}

/* input and tap share a format, as do desired and output. */
void gamma_filter(const double *u, const double *d, double *out, int64_t count) {
    int64_t x[STAGES + 1] = {0}, alpha[K + 1] = {0}, beta[K + 1] = {0}, w[K + 1] = {0};
    int64_t mu = MU_START, nu = NU_START;
    for (int64_t n = 0; n < count; n++) {
        x[0] = LOAD(TAP, u[n]);
        int64_t m = CAST(MU_OPERAND, mu, MU_F), v = CAST(MU_OPERAND, nu, MU_F);
        word sum = 0, slope = 0, nu_slope = 0;
        for (int k = 0; k <= K; k++) {
            int64_t c = CAST(WEIGHT_OPERAND, w[k], WEIGHT_F);
            sum += (word)c * x[k];
            if (MEMORY == GAMMA2) nu_slope += (word)c * beta[k];
            if (MEMORY == LAGUERRE) slope = k == K ? (word)-c * x[STAGES] : 0;
            else if (FORM == BY_LADDER) slope += (word)c * alpha[k];
            else if (FORM == BY_TAP || k == K) slope += (word)(k * c) * (x[k] - x[k + 1]);
        }
        int64_t y = CAST(OUTPUT, sum, WEIGHT_OPERAND_F + TAP_F);
        int64_t e = CAST(ERROR, LOAD(OUTPUT, d[n]) - y, OUTPUT_F);
        out[n] = y * ldexp(1, -OUTPUT_F);
        for (int k = 0; k <= K; k++)
            w[k] = STEP(WEIGHT, w[k], (word)e * x[k], ERROR_F + TAP_F + WEIGHT_SHIFT);
        int fraction = ERROR_F + GRADIENT_F + MU_SHIFT;
        mu = clamp(mu + ROUND(MU, (word)e * gradient(slope), fraction), MU_LOW, MU_HIGH);
        nu = clamp(nu + ROUND(MU, (word)e * gradient(nu_slope), fraction), NU_LOW, NU_HIGH);
        if (MEMORY == GAMMA) gamma_stages(x, alpha, m);
        else if (MEMORY == LAGUERRE) laguerre_stages(x, m);
        else if (MEMORY == GAMMA2) gamma2_stages(x, alpha, beta, m, v);
        else for (int k = K; k >= 1; k--) x[k] = x[k - 1];
    }
}
