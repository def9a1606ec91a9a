/* What every generated kernel starts with. `real` is float or double. Bit n of WANTED says whether
   argument n needs a gradient. */

#include <stdlib.h>
#ifdef __linux__
#include <sys/mman.h>
#endif

#include "vectors.h"

#include "maths.h"

#include "threads.h"

/* Matrix products on a tile of edges. A row's result doesn't depend on its place in the tile. */

#define PANEL (2 * LANES)
#define PANELS(n) (((n) + PANEL - 1) / PANEL * PANEL)

typedef struct { real *data; long step; } rows;

/* `from` is [depth][n], or else [n][depth]. */
static __attribute__((noinline)) void pack(real *to, const real *from, long depth, long n, int by_transpose) {
    for (long first = 0; first < n; first += PANEL, to += depth * PANEL) {
        long width = least(PANEL, n - first);
        if (width < PANEL) memset(to, 0, depth * PANEL * sizeof(real));
        if (by_transpose) transpose(to, PANEL, from + first * depth, depth, depth, width);
        else for (long k = 0; k < depth; k++) {
            if (width == PANEL) memcpy(to + k * PANEL, from + k * n + first, PANEL * sizeof(real));
            else memcpy(to + k * PANEL, from + k * n + first, width * sizeof(real));
        }
    }
}

/* A matrix with a step of 1 lies in memory transposed. */
static void pack_whole(real *to, rows from, long depth, long n, int by_transpose) {
    pack(to, from.data, depth, n, by_transpose != (from.step == 1));
}

INLINE void multiply_block(
    int height, int vectors, long depth, int adds, real *y, long y_down,
    const real *a, long a_down, long a_across, const real *b, long b_down
) {
    vec sums[8][2] = {0};
    for (long k = 0; k < depth; k++, a += a_across, b += b_down)
        UNROLLED(8) for (int q = 0; q < height; q++)
            UNROLLED(2) for (int v = 0; v < vectors; v++)
                sums[q][v] = fused(splat(a[q * a_down]), ((const vec *)b)[v], sums[q][v]);
    UNROLLED(8) for (int q = 0; q < height; q++)
        UNROLLED(2) for (int v = 0; v < vectors; v++) {
            vec *to = (vec *)(y + q * y_down) + v;
            *to = adds ? *to + sums[q][v] : sums[q][v];
        }
}

/* y[m][n] = a[m][depth] b[depth][n], or +=. There is room to round n up to whole vectors. */
static __attribute__((noinline)) void multiply(
    long m, long n, long depth, int adds, real *y, long y_down,
    const real *a, long a_down, long a_across, const real *b, long b_down, long b_across
) {
#if defined __clang__ && !HAS_FMA
    __asm__("" : "+r"(depth)); /* if clang knows it, it keeps the sums on the stack */
#endif
#define BLOCK(height, vectors) multiply_block(height, vectors, depth, adds, y + r * y_down + c, \
    y_down, a + r * a_down, a_down, a_across, b + c * b_across, b_down)
#define ROWS(height) n - c > LANES ? BLOCK(height, 2) : BLOCK(height, 1), r += height
    for (long c = 0; c < n; c += PANEL)
        for (long r = 0; r < m;)
            if (BYTES == 64 && m - r >= 8 && ((m - r) % 6 || n - c <= LANES)) ROWS(8); /* with 32 registers */
            else if (m - r >= 6 && m - r != 8) ROWS(6);
            else if (m - r >= 4) ROWS(4);
            else if (m - r >= 2) ROWS(2);
            else ROWS(1);
}

/* Graphs. Work is cut into chunks by the sizes alone, so the thread count changes no bit. */

#define AHEAD 8 /* how many edges early a row is fetched, at most */

typedef struct {
    long threads, nodes, senders, edges;
    const long *i, *j;
    const int *by_i, *by_j;
} graph;
typedef struct job {
    graph g;
    rows *slot;
    long block, chunks, from, to;
    volatile int fault;
    void (*sweep)(struct job *, long chunk);
} job;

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
static void run_chunk(void *given, long chunk) {
    job *w = given;
#ifdef __SSE__
    unsigned mode, flushing;
    __asm__ volatile("stmxcsr %0" : "=m"(mode));
    flushing = mode | 0x8000;
    __asm__ volatile("ldmxcsr %0" : : "m"(flushing) : "memory");
    w->sweep(w, chunk);
    __asm__ volatile("ldmxcsr %0" : : "m"(mode) : "memory");
#else
    w->sweep(w, chunk);
#endif
}

static void run(job *w, void sweep(job *, long)) {
    w->sweep = sweep;
    share_out(run_chunk, w, w->chunks, w->g.threads);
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
#ifdef MADV_HUGEPAGE
    if (to->data && unit > 64) madvise(to->data, bytes, MADV_HUGEPAGE);
#endif
    if (to->data && zeroed) memset(to->data, 0, bytes);
    return to->data != 0;
}

static void add_chunks(const job *w, real *to, rows from, long m, long n, long down) {
    for (long r = 0; r < m; r++)
        for (long c = 0; c < n; c += LANES) {
            wide_vec sum = widened(get(to + r * n, c, n));
            for (long k = 0; k < w->chunks; k++)
                sum = wide_sum(sum, get(from.data + k * from.step + r * down, c, n));
            put(to + r * n, c, n, narrowed(sum));
        }
}
