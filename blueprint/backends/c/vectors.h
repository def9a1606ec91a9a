/* Vectors of `real`. `c` is a channel in a row of `n`, whose last vector may be partly filled. */

#include <string.h>
#include "unroll.h"

#if defined __AVX512DQ__ && defined __AVX512VL__
#define BYTES 64
#define FLOAT_LANES(f, k) FOUR(f, k, 0), FOUR(f, k, 4), FOUR(f, k, 8), FOUR(f, k, 12)
#elif defined __AVX2__
#define BYTES 32
#define FLOAT_LANES(f, k) FOUR(f, k, 0), FOUR(f, k, 4)
#else
#define BYTES 16
#define FLOAT_LANES(f, k) FOUR(f, k, 0)
#endif
#define FOUR(f, k, l) f(k, l), f(k, (l + 1)), f(k, (l + 2)), f(k, (l + 3))
#define INLINE static inline __attribute__((always_inline))
#define SINGLE (sizeof(real) == 4)
#define LANES (long)(BYTES / sizeof(real))
#define LOWEST (SINGLE ? -__FLT_MAX__ : -__DBL_MAX__)
#define PAD(n) (((n) + LANES - 1) / LANES * LANES)
#define LOCAL __attribute__((aligned(BYTES))) real
#define CHANNELS(n) UNROLL_BY(2) for (long c = 0; c < (n); c += LANES)
#define EVERY_CHANNEL(n) UNROLL_BY(16) for (long c = 0; c < (n); c += LANES)
#define EACH_LANE UNROLLED(16) for (long l = 0; l < LANES; l++)
#define LAST_FLOATS(n) ((1 << (n) % LANES * sizeof(real) / 4) - 1)

typedef real vec __attribute__((vector_size(BYTES), aligned(sizeof(real))));
typedef __typeof__(_Generic((real)0, float: 0, double: 0L)) bits_of_real;
typedef bits_of_real mask __attribute__((vector_size(BYTES)));
typedef float floats __attribute__((vector_size(BYTES)));
typedef double doubles __attribute__((vector_size(BYTES)));
typedef int ints __attribute__((vector_size(BYTES)));

INLINE long least(long a, long b) { return a < b ? a : b; }
INLINE vec splat(real x) { return x - (vec){0}; }
INLINE vec truth(mask m) { return (vec)(m & (mask)splat(1)); }

INLINE vec pick(mask m, vec a, vec b) {
#if BYTES == 32
    return (vec)__builtin_ia32_blendvps256((floats)b, (floats)a, (floats)m);
#else
    return (vec)(((mask)a & m) | ((mask)b & ~m));
#endif
}

INLINE int any(mask m) {
#if BYTES == 64
    return __builtin_ia32_cvtd2mask512((ints)m);
#elif BYTES == 32
    return __builtin_ia32_movmskps256((floats)m);
#elif defined __SSE__
    return __builtin_ia32_movmskps((floats)m);
#else
    typedef long halves __attribute__((vector_size(BYTES)));
    return (((halves)m)[0] | ((halves)m)[1]) != 0;
#endif
}

#if defined __FMA__ || defined __aarch64__
#define HAS_FMA 1
#else
#define HAS_FMA 0
#endif

/* a b + c, rounded once where the processor can. */
INLINE vec fused(vec a, vec b, vec c) {
#if !HAS_FMA
    return a * b + c;
#elif defined __clang__
    #pragma STDC FP_CONTRACT ON
    return a * b + c;
#elif BYTES == 64
    if (SINGLE) return (vec)__builtin_ia32_vfmaddps512_mask((floats)a, (floats)b, (floats)c, -1, 4);
    return (vec)__builtin_ia32_vfmaddpd512_mask((doubles)a, (doubles)b, (doubles)c, -1, 4);
#elif BYTES == 32
    if (SINGLE) return (vec)__builtin_ia32_vfmaddps256((floats)a, (floats)b, (floats)c);
    return (vec)__builtin_ia32_vfmaddpd256((doubles)a, (doubles)b, (doubles)c);
#else
    EACH_LANE c[l] = SINGLE ? __builtin_fmaf(a[l], b[l], c[l]) : __builtin_fma(a[l], b[l], c[l]);
    return c;
#endif
}

/* Masked loads and stores are slow, so a half or a quarter of a vector goes by a narrower register. */
#define IS_PART(n, share) (__builtin_constant_p(n) && (n) % LANES == LANES / share)
#define PART(row, share) (*(real (*)[LANES / share])(row))

INLINE vec get(const real *row, long c, long n) {
    if (n % LANES == 0 || c + LANES <= n) return *(const vec *)(row + c);
#if BYTES == 64
    vec x;
    if (IS_PART(n, 2)) __asm__("vmovups %1, %t0" : "=v"(x) : "m"(PART(row + c, 2)));
    else if (IS_PART(n, 4)) __asm__("vmovups %1, %x0" : "=v"(x) : "m"(PART(row + c, 4)));
    else x = (vec)__builtin_ia32_loadups512_mask((const float *)(row + c), (floats){0}, LAST_FLOATS(n));
    return x;
#else
    vec x = {0};
    EACH_LANE if (l < n % LANES) x[l] = row[c + l];
    return x;
#endif
}

INLINE void put(real *row, long c, long n, vec x) {
    if (n % LANES == 0 || c + LANES <= n) *(vec *)(row + c) = x;
#if BYTES == 64
    else if (IS_PART(n, 2)) __asm__("vmovups %t1, %0" : "=m"(PART(row + c, 2)) : "v"(x));
    else if (IS_PART(n, 4)) __asm__("vmovups %x1, %0" : "=m"(PART(row + c, 4)) : "v"(x));
    else __builtin_ia32_storeups512_mask((float *)(row + c), (floats)x, LAST_FLOATS(n));
#else
    else EACH_LANE if (l < n % LANES) row[c + l] = x[l];
#endif
}

INLINE void add(real *row, long c, long n, vec x) { put(row, c, n, get(row, c, n) + x); }

/* A vector's lanes as doubles. One vector of twice the size would pass through memory. */
typedef struct { doubles low, high; } wide_vec;
typedef float half_floats __attribute__((vector_size(BYTES / 2)));
typedef union { vec whole; half_floats half[2]; } in_halves;

INLINE wide_vec widened(vec x) {
    in_halves own = {x};
    if (!SINGLE) return (wide_vec){(doubles)x};
#if BYTES == 32 && !defined __clang__ /* gcc would convert two lanes at a time */
    return (wide_vec){__builtin_ia32_cvtps2pd256(own.half[0]), __builtin_ia32_cvtps2pd256(own.half[1])};
#else
    return (wide_vec){__builtin_convertvector(own.half[0], doubles), __builtin_convertvector(own.half[1], doubles)};
#endif
}

INLINE vec narrowed(wide_vec x) {
    in_halves own = {.half = {__builtin_convertvector(x.low, half_floats), __builtin_convertvector(x.high, half_floats)}};
    return SINGLE ? own.whole : (vec)x.low;
}

INLINE wide_vec wide_sum(wide_vec a, vec b) { return (wide_vec){a.low + widened(b).low, a.high + widened(b).high}; }

INLINE double sum_of_lanes(wide_vec x) {
    doubles both = x.low + x.high;
    double sum = 0;
    UNROLLED(8) for (unsigned l = 0; l < BYTES / sizeof(double); l++) sum += both[l];
    return sum;
}

/* A row with each number `times` times. Blending a few numbers beats filling each lane. */
INLINE vec repeated(const real *row, unsigned long c, long n, unsigned long times) {
    long first = c / times, is_aligned = LANES % times == 0 || times % LANES == 0;
    long numbers = (LANES + (is_aligned ? 0 : times - 1) + times - 1) / times;
    vec x = splat(row[first]), place = {0};
    EACH_LANE place[l] = l;
    if (!is_aligned) place += (real)(long)(c % times);
    UNROLLED(16) for (long k = 1; k < numbers; k++)
        x = pick(place >= (real)(k * times), splat(row[least(first + k, (n - 1) / times)]), x);
    return x;
}

INLINE void fetch(const real *row, long n) {
    UNROLL_BY(16) for (long c = 0; c < least(n, 512); c += 64 / sizeof(real))
        __builtin_prefetch(row + c);
}

/* to[a][t][b] = from[a][b] */
INLINE void expand(real *to, const real *from, long outer, long times, long inner) {
    for (long a = 0; a < outer; a++)
        for (long t = 0; t < times; t++)
            memcpy(to + (a * times + t) * inner, from + a * inner, inner * sizeof(real));
}

INLINE vec column_sum(const real *from, long n) {
    vec sum = get(from, 0, n);
    for (long c = LANES; c < n; c += LANES) sum += get(from, c, n);
    return sum;
}

/* Clang takes a shuffle's lanes only as literals. So they count floats, whatever `real` is. */
#ifdef __clang__
#define SHUFFLE(a, b, ...) (vec)__builtin_shufflevector((floats)a, (floats)b, __VA_ARGS__)
#else
#define SHUFFLE(a, b, ...) (vec)__builtin_shuffle((floats)a, (floats)b, (ints){__VA_ARGS__})
#endif
#define OWN(k, l) (l & k ? l + BYTES / 4 : l)
#define OTHER(k, l) (OWN(k, l) ^ k % (BYTES / 4))
#define PAIRS(k) SHUFFLE(a, b, FLOAT_LANES(OWN, k)) + SHUFFLE(a, b, FLOAT_LANES(OTHER, k))

/* Sums of lanes that are `apart`: b's where that bit of the lane is set, and a's elsewhere. */
INLINE vec pair_sums(vec a, vec b, int apart) {
    int k = apart * sizeof(real) / 4;
    return k == 1 ? PAIRS(1) : k == 2 ? PAIRS(2) : k == 4 ? PAIRS(4) : PAIRS(8);
}

#define LOW(k, l) (l & k ? (l ^ k) + BYTES / 4 : l)
#define HIGH(k, l) (l & k ? l + BYTES / 4 : l | k % (BYTES / 4))
#define HALVES(f) k == 1 ? SHUFFLE(a, b, FLOAT_LANES(f, 1)) : k == 2 ? SHUFFLE(a, b, FLOAT_LANES(f, 2)) \
    : k == 4 ? SHUFFLE(a, b, FLOAT_LANES(f, 4)) : SHUFFLE(a, b, FLOAT_LANES(f, 8))

/* to[a][b] = from[b][a], in a square of LANES by LANES. */
INLINE void transpose_square(real *to, long to_down, const real *from, long from_down) {
    vec square[LANES];
    EACH_LANE square[l] = *(const vec *)(from + l * from_down);
    UNROLLED(4) for (int round = 0; round < __builtin_ctz(LANES); round++) {
        int apart = 1 << round, k = apart * sizeof(real) / 4;
        EACH_LANE if (!(l & apart)) {
            vec a = square[l], b = square[l + apart];
            square[l] = HALVES(LOW), square[l + apart] = HALVES(HIGH);
        }
    }
    EACH_LANE *(vec *)(to + l * to_down) = square[l];
}

/* to[a][b] = from[b][a], for a < m and b < n. */
static __attribute__((noinline)) void transpose(
    real *to, long to_down, const real *from, long from_down, long m, long n
) {
    long whole_m = m - m % LANES, whole_n = n - n % LANES;
    for (long b = 0; b < whole_n; b += LANES)
        for (long a = 0; a < whole_m; a += LANES)
            transpose_square(to + a * to_down + b, to_down, from + b * from_down + a, from_down);
    for (long a = 0; a < m; a++)
        for (long b = a < whole_m ? whole_n : 0; b < n; b++) to[a * to_down + b] = from[b * from_down + a];
}

/* The sum of each of at most LANES rows, in a lane of its own. */
INLINE vec row_sums(const real *from, long count, long n) {
    vec sums[LANES];
    EACH_LANE if (l < count) sums[l] = column_sum(from + l * n, n);
    UNROLLED(4) for (int round = 0; round < __builtin_ctz(LANES); round++) {
        int apart = 1 << round;
        EACH_LANE if (l % (2 * apart) == 0 && l < count)
            sums[l] = pair_sums(sums[l], sums[l + apart < count ? l + apart : l], apart);
    }
    return sums[0];
}

/* to[a][b] = the sum over t of from[a][t][b]. `to` is padded to whole vectors. */
INLINE void reduce(real *to, const real *from, long outer, long times, long inner) {
    if (inner == 1) {
        long a = 0;
        for (; a + LANES <= outer; a += LANES) *(vec *)(to + a) = row_sums(from + a * times, LANES, times);
        if (a < outer) *(vec *)(to + a) = row_sums(from + a * times, outer % LANES, times);
        return;
    }
    for (long a = 0; a < outer; a++)
        for (long c = 0; c < inner; c += LANES) {
            vec sum = {0};
            for (long t = 0; t < times; t++) sum += get(from + (a * times + t) * inner, c, inner);
            put(to + a * inner, c, inner, sum);
        }
}
