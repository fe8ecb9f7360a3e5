/* The benchmark's filter, tuned by hand for AVX-512: order 8, its 16- and 24-bit formats, half-even
 * rounding and saturation. Like gammahw it takes and gives doubles, and counts the overflows of each
 * signal in each run. Unlike gammahw it keeps no peaks.
 *
 * Overflows are rare, so each is found by a test and mended behind a branch.
 */
#include <immintrin.h>
#include <stdint.h>

#define K 8
#define RARELY(condition) __builtin_expect(!!(condition), 0)
#define UNROLLED _Pragma("GCC unroll 16")
#define INLINE static inline __attribute__((always_inline))

enum { INPUT, DESIRED, TAP, SENSITIVITY, WEIGHT, WEIGHT_OPERAND, OUTPUT, ERROR, GRADIENT, SIGNALS };
enum { MU_START = 1 << 22, MU_LOW = 1 << 15, MU_HIGH = 1 << 23 };
/* The bits that each rounding drops, and the shift from a tap's grid to that of mu times alpha. */
enum { OF_MU = 9, OF_WEIGHT = 8, OF_SUM = 13, OF_STAGE = 14, OF_UPDATE = 12, OF_MU_UPDATE = 10 };
enum { TO_ALPHA = 11 };

/* One run. The lanes are stages 1 to 8, and the input's own weight is a scalar. The time goes into
 * the chain from the weights to the error and back, so roundings are short rather than cheap. */

typedef int32_t Stages __attribute__((vector_size(32)));

INLINE int64_t round_one(int64_t v, int bits) {
    return (v + (1 << (bits - 1)) - 1 + (v >> bits & 1)) >> bits;
}

INLINE int64_t fit_one(int64_t v, int bits, int64_t *count) {
    int64_t most = (1 << (bits - 1)) - 1;
    if (RARELY((uint64_t)(v + most + 1) > (uint64_t)(2 * most + 1))) {
        ++*count;
        return v < 0 ? ~most : most;
    }
    return v;
}

INLINE int64_t load_one(double sample, int64_t *count) {
    __m128d scaled = _mm_min_sd(_mm_set_sd(sample * 0x1p15), _mm_set_sd(0x1p30));
    return fit_one(_mm_cvtsd_si64(scaled), 16, count);
}

INLINE Stages round_stages(Stages v, int bits) {
    int half = 1 << (bits - 1);
    return (v + half) >> bits & ((v + (half - 1)) >> bits | -2);
}

INLINE Stages fit_stages(Stages v, int bits, int64_t *count) {
    int most = (1 << (bits - 1)) - 1;
    __mmask8 over = _mm256_test_epi32_mask((__m256i)(v + most + 1), _mm256_set1_epi32(-1u << bits));
    if (RARELY(over)) {
        *count += __builtin_popcount(over);
        __m256i capped = _mm256_min_epi32((__m256i)v, _mm256_set1_epi32(most));
        return (Stages)_mm256_max_epi32(capped, _mm256_set1_epi32(~most));
    }
    return v;
}

INLINE int64_t dot(Stages a, Stages b) {
    __m256i even = _mm256_mul_epi32((__m256i)a, (__m256i)b);
    __m256i odd = _mm256_mul_epi32(_mm256_srli_epi64((__m256i)a, 32), _mm256_srli_epi64((__m256i)b, 32));
    __m256i four = _mm256_add_epi64(even, odd);
    __m128i two = _mm_add_epi64(_mm256_castsi256_si128(four), _mm256_extracti128_si256(four, 1));
    return _mm_cvtsi128_si64(two) + _mm_extract_epi64(two, 1);
}

INLINE Stages drops(int32_t first, Stages stages) {
    return (Stages)_mm256_alignr_epi32((__m256i)stages, _mm256_set1_epi32(first), K - 1) - stages;
}

/* Both factors fit 16 bits. Intel's 16-bit multiplier takes half the time of its 32-bit one. */
INLINE Stages times(int32_t factor, Stages stages) {
    return (Stages)_mm256_madd_epi16(_mm256_set1_epi32(factor), (__m256i)(stages & 0xFFFF));
}

void one_run(const double *u, const double *d, double *out, int64_t samples, int64_t *counts) {
    Stages x = {0}, alpha = {0}, w = {0};
    int64_t w0 = 0, mu = MU_START;
    for (int64_t n = 0; n < samples; n++) {
        int64_t x0 = load_one(u[n], counts + INPUT), wanted = load_one(d[n], counts + DESIRED);
        Stages c = fit_stages(round_stages(w, OF_WEIGHT), 16, counts + WEIGHT_OPERAND);
        int64_t c0 = fit_one(round_one(w0, OF_WEIGHT), 16, counts + WEIGHT_OPERAND);
        int64_t y = fit_one(round_one(c0 * x0 + dot(c, x), OF_SUM), 16, counts + OUTPUT);
        int64_t e = fit_one(wanted - y, 16, counts + ERROR);
        w = fit_stages(w + round_stages(times(e, x), OF_UPDATE), 24, counts + WEIGHT);
        w0 = fit_one(w0 + round_one(e * x0, OF_UPDATE), 24, counts + WEIGHT);
        out[n] = y * 0x1p-15;

        int64_t g = fit_one(round_one(dot(c, alpha), OF_SUM), 16, counts + GRADIENT);
        int32_t m = round_one(mu, OF_MU);
        Stages drop = drops(x0, x), change = m * drops(0, alpha) + (drop << TO_ALPHA);
        alpha = fit_stages(alpha + round_stages(change, OF_STAGE), 16, counts + SENSITIVITY);
        x = fit_stages(x + round_stages(m * drop, OF_STAGE), 16, counts + TAP);
        mu += round_one(e * g, OF_MU_UPDATE);
        mu = mu < MU_LOW ? MU_LOW : mu > MU_HIGH ? MU_HIGH : mu;
    }
}

/* Sixteen runs, one in each lane. The time goes into the number of instructions. */

#define RUNS 16
typedef int32_t Runs __attribute__((vector_size(64)));
#define ALL(v) _mm512_set1_epi32(v)

INLINE Runs round_runs(Runs v, int bits) {
    __mmask16 moves = _mm512_test_epi32_mask((__m512i)v, ALL(1 << bits | ((1 << (bits - 1)) - 1)));
    return (Runs)_mm512_mask_add_epi32((__m512i)v, moves, (__m512i)v, ALL(1 << (bits - 1))) >> bits;
}

INLINE Runs clamp_runs(Runs v, int low, int high) {
    return (Runs)_mm512_max_epi32(_mm512_min_epi32((__m512i)v, ALL(high)), ALL(low));
}

INLINE void fit_runs(Runs *v, int size, int bits, Runs *count) {
    int most = (1 << (bits - 1)) - 1;
    Runs any = {0};
    UNROLLED for (int k = 0; k < size; k++) any |= v[k] + most + 1;
    if (RARELY(_mm512_test_epi32_mask((__m512i)any, ALL(-1u << bits)))) {
        UNROLLED for (int k = 0; k < size; k++) {
            Runs fitted = clamp_runs(v[k], ~most, most);
            *count -= fitted != v[k];
            v[k] = fitted;
        }
    }
}

/* The sum needs 35 bits. Its top is summed apart, and its wrapped total gives the rest. */
INLINE Runs rounded_dot(const Runs *a, const Runs *b, int size) {
    Runs top = {0}, wrapped = {0};
    UNROLLED for (int k = 0; k < size; k++) {
        Runs product = a[k] * b[k];
        top += product >> (OF_SUM + 1);
        wrapped += product;
    }
    return 2 * top + round_runs(wrapped - (top << (OF_SUM + 1)), OF_SUM);
}

INLINE void transpose(Runs *rows) {
    const Runs low = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    UNROLLED for (int pass = 0; pass < 4; pass++) {
        Runs mixed[RUNS];
        UNROLLED for (int r = 0; r < RUNS; r++)
            mixed[r] = __builtin_shuffle(rows[r / 2], rows[r / 2 + RUNS / 2], low + r % 2 * 8);
        UNROLLED for (int r = 0; r < RUNS; r++) rows[r] = mixed[r];
    }
}

/* Sixteen samples of each run as codes, a vector for each sample. */
static void load_runs(const double *first, int64_t samples, Runs *codes) {
    UNROLLED for (int r = 0; r < RUNS; r++) {
        __m256i halves[2];
        UNROLLED for (int h = 0; h < 2; h++) {
            const double *line = first + r * samples + 8 * h;
            __builtin_prefetch(line + 4 * RUNS, 0, 2);
            halves[h] = _mm512_cvtpd_epi32(_mm512_min_pd(_mm512_loadu_pd(line) * 0x1p15, _mm512_set1_pd(0x1p30)));
        }
        codes[r] = (Runs)_mm512_inserti64x4(_mm512_castsi256_si512(halves[0]), halves[1], 1);
    }
    transpose(codes);
}

static void store_runs(double *first, int64_t samples, Runs *codes) {
    transpose(codes);
    UNROLLED for (int r = 0; r < RUNS; r++) {
        double *line = first + r * samples;
        __builtin_prefetch(line + 4 * RUNS, 0, 2);
        __builtin_prefetch(line + 4 * RUNS + 8, 0, 2);
        _mm512_storeu_pd(line, _mm512_cvtepi32_pd(_mm512_castsi512_si256((__m512i)codes[r])) * 0x1p-15);
        _mm512_storeu_pd(line + 8, _mm512_cvtepi32_pd(_mm512_extracti64x4_epi64((__m512i)codes[r], 1)) * 0x1p-15);
    }
}

/* Each run is a row of `samples`, a multiple of 16. `counts` has a row for each run. */
void sixteen_runs(const double *u, const double *d, double *out, int64_t samples, int64_t *counts) {
    Runs x[K + 1] = {0}, alpha[K + 1] = {0}, w[K + 1] = {0}, over[SIGNALS] = {0};
    Runs mu = (Runs)ALL(MU_START), inputs[RUNS], desired[RUNS], outputs[RUNS];
    for (int64_t start = 0; start < samples; start += RUNS) {
        load_runs(u + start, samples, inputs);
        load_runs(d + start, samples, desired);
        fit_runs(inputs, RUNS, 16, over + INPUT);
        fit_runs(desired, RUNS, 16, over + DESIRED);
        for (int n = 0; n < RUNS; n++) {
            Runs c[K + 1], m = round_runs(mu, OF_MU);
            x[0] = inputs[n];
            UNROLLED for (int k = 0; k <= K; k++) c[k] = round_runs(w[k], OF_WEIGHT);
            fit_runs(c, K + 1, 16, over + WEIGHT_OPERAND);
            Runs y = rounded_dot(c, x, K + 1), g = rounded_dot(c + 1, alpha + 1, K);
            fit_runs(&y, 1, 16, over + OUTPUT);
            fit_runs(&g, 1, 16, over + GRADIENT);
            Runs e = desired[n] - y;
            fit_runs(&e, 1, 16, over + ERROR);
            outputs[n] = y;
            UNROLLED for (int k = 0; k <= K; k++) w[k] += round_runs(e * x[k], OF_UPDATE);
            fit_runs(w, K + 1, 24, over + WEIGHT);
            mu = clamp_runs(mu + round_runs(e * g, OF_MU_UPDATE), MU_LOW, MU_HIGH);
            UNROLLED for (int k = K; k >= 1; k--) {
                Runs drop = x[k - 1] - x[k];
                alpha[k] += round_runs(m * (alpha[k - 1] - alpha[k]) + (drop << TO_ALPHA), OF_STAGE);
                x[k] += round_runs(m * drop, OF_STAGE);
            }
            fit_runs(x + 1, K, 16, over + TAP);
            fit_runs(alpha + 1, K, 16, over + SENSITIVITY);
        }
        store_runs(out + start, samples, outputs);
    }
    for (int r = 0; r < RUNS; r++)
        for (int signal = 0; signal < SIGNALS; signal++) counts[r * SIGNALS + signal] = over[signal][r];
}
