/* What every generated kernel starts with. `real` is float or double. Bit n of WANTED says whether
   argument n needs a gradient. */

#define __FAST_MATH__ 1 /* only so that glibc declares its vector functions */
#include <math.h>
#undef __FAST_MATH__
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#if defined __AVX512F__
#define BYTES 64
#elif defined __AVX2__
#define BYTES 32
#else
#define BYTES 16
#endif
#define INLINE static inline __attribute__((always_inline))
#define SINGLE (sizeof(real) == 4)
#define LANES (long)(BYTES / sizeof(real))
#define LOWEST (SINGLE ? -__FLT_MAX__ : -__DBL_MAX__)
#define PAD(n) (((n) + LANES - 1) / LANES * LANES)
#define LOCAL __attribute__((aligned(BYTES))) real
#define CHANNELS(n) _Pragma("GCC unroll 2") for (long c = 0; c < (n); c += LANES)
#define EVERY_CHANNEL(n) _Pragma("GCC unroll 16") for (long c = 0; c < (n); c += LANES)
#define EACH_LANE _Pragma("GCC unroll 16") for (long l = 0; l < LANES; l++)
#define LAST_FLOATS(n) ((1 << (n) % LANES * sizeof(real) / 4) - 1)
#define AHEAD 8 /* how many edges early a row is fetched, at most */

typedef real vec __attribute__((vector_size(BYTES), aligned(sizeof(real))));
typedef __typeof__(_Generic((real)0, float: 0, double: 0L)) bits_of_real;
typedef bits_of_real mask __attribute__((vector_size(BYTES)));
typedef float floats __attribute__((vector_size(BYTES)));

/* Vectors. `c` is a channel in a row of `n`, whose last vector may be partly filled. */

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

INLINE vec get(const real *row, long c, long n) {
    if (n % LANES == 0 || c + LANES <= n) return *(const vec *)(row + c);
#if BYTES == 64
    return (vec)__builtin_ia32_loadups512_mask((const float *)(row + c), (floats){0}, LAST_FLOATS(n));
#else
    vec x = {0};
    EACH_LANE if (l < n % LANES) x[l] = row[c + l];
    return x;
#endif
}

INLINE void put(real *row, long c, long n, vec x) {
    if (n % LANES == 0 || c + LANES <= n) *(vec *)(row + c) = x;
#if BYTES == 64
    else __builtin_ia32_storeups512_mask((float *)(row + c), (floats)x, LAST_FLOATS(n));
#else
    else EACH_LANE if (l < n % LANES) row[c + l] = x[l];
#endif
}

INLINE void add(real *row, long c, long n, vec x) { put(row, c, n, get(row, c, n) + x); }

INLINE vec repeated(const real *row, unsigned long c, long n, unsigned long times) {
    vec x = splat(row[c / times]);
    if (times % LANES) EACH_LANE x[l] = row[least(c + l, n - 1) / times];
    return x;
}

INLINE void fetch(const real *row, long n) {
    _Pragma("GCC unroll 16") for (long c = 0; c < least(n, 512); c += 64 / sizeof(real))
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

/* Sums of lanes that are `apart`: b's where that bit of the lane is set, and a's elsewhere. */
INLINE vec pair_sums(vec a, vec b, int apart) {
    mask own = {0}, other = {0};
    EACH_LANE own[l] = l + (l & apart ? LANES : 0), other[l] = own[l] ^ apart;
    return __builtin_shuffle(a, b, own) + __builtin_shuffle(a, b, other);
}

INLINE real lane_sum(vec x) {
    mask lane = {0};
    EACH_LANE lane[l] = l;
    _Pragma("GCC unroll 4") for (int half = LANES / 2; half; half /= 2)
        x += __builtin_shuffle(x, lane ^ half);
    return x[0];
}

/* to[a][b] = the sum over t of from[a][t][b] */
INLINE void reduce(real *to, const real *from, long outer, long times, long inner) {
    long a = 0;
    for (; inner == 1 && a + LANES <= outer; a += LANES) {
        vec sums[LANES];
        EACH_LANE sums[l] = column_sum(from + (a + l) * times, times);
        _Pragma("GCC unroll 4") for (int apart = 1; apart < LANES; apart *= 2)
            EACH_LANE if (l % (2 * apart) == 0)
                sums[l] = pair_sums(sums[l], sums[l + apart], apart);
        put(to, a, LANES, sums[0]);
    }
    for (; inner == 1 && a < outer; a++) to[a] = lane_sum(column_sum(from + a * times, times));
    for (; a < outer; a++)
        for (long c = 0; c < inner; c += LANES) {
            vec sum = {0};
            for (long t = 0; t < times; t++) sum += get(from + (a * times + t) * inner, c, inner);
            put(to + a * inner, c, inner, sum);
        }
}

/* Functions. Each has one copy, so a value that is computed twice has the same bits twice. */

#define LANEWISE(name, ...)                                                       \
    static __attribute__((noinline, const)) vec v_##name(vec a, ##__VA_ARGS__) {  \
        LOCAL y[LANES];                                                           \
        _Pragma("omp simd") for (int l = 0; l < LANES; l++)                       \
            y[l] = SINGLE ? name##f(a[l] __VA_OPT__(, b[l])) : name(a[l] __VA_OPT__(, b[l])); \
        return *(vec *)y;                                                         \
    }
LANEWISE(log) LANEWISE(erf)
LANEWISE(sin) LANEWISE(cos) LANEWISE(floor) LANEWISE(sqrt) LANEWISE(pow, vec b)
LANEWISE(rint) LANEWISE(acos) LANEWISE(atan2, vec b)

INLINE vec v_abs(vec a) { return (vec)((mask)a & ~(mask)splat(-0.0)); }

INLINE vec with_sign_of(vec a, vec size) {
    return (vec)(((mask)a & (mask)splat(-0.0)) | (mask)size);
}

/* a b + c, rounded once where the processor can. */
INLINE vec fused(vec a, vec b, vec c) {
#if BYTES == 64
    typedef double doubles __attribute__((vector_size(BYTES)));
    if (SINGLE) return (vec)__builtin_ia32_vfmaddps512_mask((floats)a, (floats)b, (floats)c, -1, 4);
    return (vec)__builtin_ia32_vfmaddpd512_mask((doubles)a, (doubles)b, (doubles)c, -1, 4);
#elif BYTES == 32 && defined __FMA__
    typedef double doubles __attribute__((vector_size(BYTES)));
    if (SINGLE) return (vec)__builtin_ia32_vfmaddps256((floats)a, (floats)b, (floats)c);
    return (vec)__builtin_ia32_vfmaddpd256((doubles)a, (doubles)b, (doubles)c);
#else
    return a * b + c;
#endif
}

INLINE vec two_to(mask power) { return (vec)((mask)splat(1) + (power << (SINGLE ? 23 : 52))); }

/* exp(a) is 2^power times one more than the result. */
INLINE vec exp_less_one(vec a, mask *power) {
    const real whole = SINGLE ? 0x1.8p23 : 0x1.8p52;
    const real ln2 = SINGLE ? 0x1.62e4p-1 : 0x1.62e42feep-1;
    const real ln2_rest = SINGLE ? 1.42860682030941723e-6 : 1.90821492927058770e-10;
    vec shifted = fused(a, splat(M_LOG2E), splat(whole)), n = whole - shifted;
    vec r = fused(n, splat(ln2_rest), fused(n, splat(ln2), a)), sum = {0};
    double term = SINGLE ? 1 / 5040.0 : 1 / 6227020800.0;
    _Pragma("GCC unroll 12") for (int k = SINGLE ? 7 : 13; k > 1; term *= k--)
        sum = k == (SINGLE ? 7 : 13) ? splat(term) : fused(sum, r, splat(term));
    *power = (mask)shifted - (mask)splat(whole);
    return fused(sum, r * r, r);
}

/* The library's exp is slow where it underflows, which a softmax does all the time. */
INLINE vec v_exp(vec a) {
    const real limit = SINGLE ? 105 : 750;
    mask power;
    vec y = exp_less_one(pick(v_abs(a) > limit, with_sign_of(a, splat(limit)), a), &power) + 1;
    /* 2^n goes in as two factors, so that overflow and underflow come out right. */
    return y * two_to(power >> 1) * two_to(power - (power >> 1));
}

INLINE vec expm1_of_negative(vec a) {
    mask power;
    vec y = exp_less_one(pick(a < -40, splat(-40), a), &power), scale = two_to(power);
    return fused(y, scale, scale - 1);
}

INLINE vec v_tanh(vec a) {
    vec less = expm1_of_negative(-2 * v_abs(a));
    return with_sign_of(a, v_abs(less / (less + 2)));
}

INLINE vec v_elu(vec a) { return pick(a > 0, a, expm1_of_negative(pick(a > 0, splat(0), a))); }

/* log(1 + z) is 2 atanh(z / (2 + z)), whose series is short for z up to 1. */
INLINE vec v_softplus(vec a) {
    vec z = v_exp(-v_abs(a)), s = z / (2 + z), sum = {0};
    vec square = pick(s < 0x1p-30, splat(0), s) * s;
    _Pragma("GCC unroll 17") for (int k = SINGLE ? 15 : 33; k > 0; k -= 2)
        sum = fused(sum, square, splat(2.0 / k));
    return fused(sum, s, pick(a > 0, a, splat(0)));
}

/* Matrix products on a tile of edges. A row's result doesn't depend on its place in the tile. */

#define PANEL (2 * LANES)
#define PANELS(n) (((n) + PANEL - 1) / PANEL * PANEL)

static void pack(real *to, const real *from, long depth, long n, long down, long across) {
    for (long first = 0; first < n; first += PANEL)
        for (long k = 0; k < depth; k++, to += PANEL) {
            const real *row = from + k * down + first * across;
            if (across == 1) memcpy(to, row, least(PANEL, n - first) * sizeof(real));
            else for (long c = 0; c < least(PANEL, n - first); c++) to[c] = row[c * across];
        }
}

INLINE void multiply_block(
    int height, int vectors, long depth, int adds, real *y, long y_down,
    const real *a, long a_down, long a_across, const real *b, long b_down
) {
    vec sums[8][2] = {0};
    for (long k = 0; k < depth; k++, a += a_across, b += b_down)
        _Pragma("GCC unroll 8") for (int q = 0; q < height; q++)
            _Pragma("GCC unroll 2") for (int v = 0; v < vectors; v++)
                sums[q][v] += a[q * a_down] * ((const vec *)b)[v];
    _Pragma("GCC unroll 8") for (int q = 0; q < height; q++)
        _Pragma("GCC unroll 2") for (int v = 0; v < vectors; v++) {
            vec *to = (vec *)(y + q * y_down) + v;
            *to = adds ? *to + sums[q][v] : sums[q][v];
        }
}

/* y[m][n] = a[m][depth] b[depth][n], or +=. There is room to round n up to whole vectors. */
static __attribute__((noinline, optimize("fp-contract=fast"))) void multiply(
    long m, long n, long depth, int adds, real *y, long y_down,
    const real *a, long a_down, long a_across, const real *b, long b_down, long b_across
) {
#define BLOCK(height, vectors) multiply_block(height, vectors, depth, adds, y + r * y_down + c, \
    y_down, a + r * a_down, a_down, a_across, b + c * b_across, b_down)
#define ROWS(height) n - c > LANES ? BLOCK(height, 2) : BLOCK(height, 1), r += height
    for (long c = 0; c < n; c += PANEL)
        for (long r = 0; r < m;)
            if (BYTES == 64 && m - r >= 8 && (m - r) % 6) ROWS(8); /* with 32 registers */
            else if (m - r >= 6 && m - r != 8) ROWS(6);
            else if (m - r >= 4) ROWS(4);
            else if (m - r >= 2) ROWS(2);
            else ROWS(1);
}

/* Graphs. Work is cut into chunks by the sizes alone, so the thread count changes no bit. */

typedef struct { real *data; long step; } rows;
typedef struct {
    long threads, nodes, senders, edges;
    const long *i, *j;
    const int *by_i, *by_j;
} graph;
typedef struct { graph g; rows *slot; long block, chunks, from, to; volatile int fault; } job;

/* A counting sort, into: each node's start, then each edge's far end, then its number. */
int sort_edges(long nodes, long others, long edges, const long *near, const long *far, int *start) {
    int *other = start + nodes + 2, *number = other + edges + AHEAD;
    for (long e = 0; e < edges; e++) {
        if (near[e] < 0 || near[e] >= nodes || far[e] < 0 || far[e] >= others) return 1;
        start[near[e] + 2]++;
    }
    for (long n = 0; n < nodes; n++) start[n + 2] += start[n + 1];
    for (long e = 0; e < edges; e++) {
        int p = start[near[e] + 1]++;
        other[p] = far[e], number[p] = e;
    }
    return 0;
}

static long first_node(const job *w, const int *start, long nodes, long chunk) {
    long low = 0, high = nodes, work = (w->g.edges + high) * chunk / w->chunks;
    while (low < high) {
        long middle = (low + high) / 2;
        if (start[middle] + middle < work) low = middle + 1; else high = middle;
    }
    return low;
}

static long first_edge(const int *number, long low, long high, long e) {
    while (low < high) {
        long middle = (low + high) / 2;
        if (number[middle] < e) low = middle + 1; else high = middle;
    }
    return low;
}

/* `sums` is the width of all that each chunk adds up for itself. Where rows are costly, even a few
   are shared out, `grain` to a chunk. */
static job plan(const graph *g, rows *slot, int in_blocks, long sums, long grain) {
    long block = in_blocks && g->edges > 32768 ? 32768 + g->edges / 16 : g->edges;
    long most = least(1024, 16 + (1 << 19) / (sums + 1));
    long chunks = block < 8 * 512 ? least(8, 1 + block / grain) : 1 + block / 512;
    return (job){*g, slot, block, least(chunks, most), 0, g->edges};
}

/* Subnormal numbers are slow, here and in whatever reads them. So a sweep gives 0 in their place,
   and then puts its thread's mode back. */
static void run_chunk(job *w, void sweep(job *, long), long chunk) {
#ifdef __SSE__
    unsigned mode = __builtin_ia32_stmxcsr();
    __builtin_ia32_ldmxcsr(mode | 0x8000);
    sweep(w, chunk);
    __builtin_ia32_ldmxcsr(mode);
#else
    sweep(w, chunk);
#endif
}

static void run(job *w, void sweep(job *, long)) {
    if (w->chunks == 1) return run_chunk(w, sweep, 0);
    #pragma omp parallel for schedule(dynamic) num_threads(w->g.threads)
    for (long chunk = 0; chunk < w->chunks; chunk++) run_chunk(w, sweep, chunk);
}

/* A cell runs a tile of samples side by side, so that its products have several rows. */
static job plan_cell(const graph *g, rows *slot, long sums, long tile) {
    long tiles = (g->nodes + tile - 1) / tile, most = least(1024, 16 + (1 << 19) / (sums + 1));
    long chunks = tiles + (g->nodes > 1 && tiles % 2) + (tiles == 0);
    return (job){*g, slot, g->edges, least(chunks, most), 0, g->edges};
}

/* The rows at which some samples start, and their lengths. Those still running are a prefix. */
static void longest_first(const int *start, long count, long *first, long *length) {
    for (long n = 0; n < count; n++) {
        long t = n, own = start[n + 1] - start[n];
        for (; t && length[t - 1] < own; t--) first[t] = first[t - 1], length[t] = length[t - 1];
        first[t] = start[n], length[t] = own;
    }
}

static int reserve(rows *to, long n, long width, int zeroed) {
    long bytes = n * width * sizeof(real), unit = bytes < 1 << 22 ? 64 : 1 << 21;
    bytes += unit - bytes % unit;
    *to = (rows){aligned_alloc(unit, bytes), width};
    if (to->data && unit > 64) madvise(to->data, bytes, MADV_HUGEPAGE);
    if (to->data && zeroed) memset(to->data, 0, bytes);
    return to->data != 0;
}

static void add_chunks(const job *w, real *to, rows from, long m, long n, long down) {
    for (long r = 0; r < m; r++)
        for (long c = 0; c < n; c += LANES) {
            typedef double wide __attribute__((vector_size(LANES * sizeof(double))));
            wide sum = __builtin_convertvector(get(to + r * n, c, n), wide);
            for (long k = 0; k < w->chunks; k++)
                sum += __builtin_convertvector(get(from.data + k * from.step + r * down, c, n), wide);
            put(to + r * n, c, n, __builtin_convertvector(sum, vec));
        }
}
