/* A norm over each sample's rows, in GROUPS groups of WIDTH channels. A sample is a chunk.

   Samples of one size need no table. They may lie IN_PLANES, as [sample][channel][row]. The two
   layouts differ only in these macros: AT(n) is some numbers of slot n, and OF(array) has those
   channels' entries. SUM gives each channel's sum in short runs, so that it loses no digits. */

#define SIZE (WIDTH / GROUPS)
#define SAMPLE                                                                        \
    const rows *slot = w->slot;                                                       \
    const int *start = w->g.by_i, *number = start ? start + w->g.nodes + 2 + w->g.edges + AHEAD : 0; \
    long count = start ? start[sample + 1] - start[sample] : w->g.edges / w->g.nodes; \
    long first = start ? start[sample] : sample * count;                              \
    double sums[WIDTH];

#if IN_PLANES
#define PLANE(n) (slot[n].data + first * WIDTH + c * count)
#define AT(n) get(PLANE(n) + p, 0, left)
#define OF(array) splat((array)[c])
#define WHOLE_VECTORS(stop) for (const long left = LANES; p + LANES <= (stop); p += LANES)
#define LAST_VECTOR for (const long left = count - p; p < count; p = count)
#define SUM(term)                                                                     \
    for (long c = 0; c < WIDTH; c++) {                                                \
        typedef double wide __attribute__((vector_size(LANES * sizeof(double))));     \
        wide total = {0};                                                             \
        long p = 0;                                                                   \
        while (p + LANES <= count) {                                                  \
            vec sum = {0}, other = {0}; /* they take turns, so that neither waits */  \
            long stop = least(p + 32 * LANES, count);                                 \
            UNROLL_BY(2) WHOLE_VECTORS(stop) {                                        \
                vec next = sum + term;                                                \
                sum = other, other = next;                                            \
            }                                                                         \
            total += __builtin_convertvector(sum + other, wide);                      \
        }                                                                             \
        LAST_VECTOR {                                                                 \
            vec rest = term;                                                          \
            for (long l = 0; l < left; l++) total[l] += rest[l];                      \
        }                                                                             \
        double sum = 0;                                                               \
        _Pragma("omp simd reduction(+:sum)") for (long l = 0; l < LANES; l++) sum += total[l]; \
        sums[c] = sum;                                                                \
    }
#define FILL(n, value)                                                                \
    for (long c = 0; c < WIDTH; c++) {                                                \
        long p = 0;                                                                   \
        WHOLE_VECTORS(count) put(PLANE(n) + p, 0, left, value);                       \
        LAST_VECTOR put(PLANE(n) + p, 0, left, value);                                \
    }
#else
#define EACH_ROW(from, to) for (long p = from, e; p < (to) && (e = number ? number[p] : p, 1); p++)
#define AT(n) OF(slot[n].data + e * slot[n].step)
#define OF(array) get(array, c, WIDTH)
#define SUM(term)                                                                     \
    memset(sums, 0, sizeof sums);                                                     \
    for (long from = first; from < first + count; from += 32) {                       \
        LOCAL part[PAD(WIDTH)];                                                       \
        CHANNELS(WIDTH) {                                                             \
            vec sum = {0};                                                            \
            EACH_ROW(from, least(from + 32, first + count)) sum += term;              \
            *(vec *)(part + c) = sum;                                                 \
        }                                                                             \
        for (long c = 0; c < WIDTH; c++) sums[c] += part[c];                          \
    }
#define FILL(n, value) \
    EACH_ROW(first, first + count) CHANNELS(WIDTH) put(slot[n].data + e * slot[n].step, c, WIDTH, value);
#endif

/* Each channel gets its group's mean. */
static void group_means(real *to, const double *sums, long count) {
    for (long start = 0; start < WIDTH; start += SIZE) {
        double sum = 0;
        for (long c = start; c < start + SIZE; c++) sum += sums[c];
        for (long c = start; c < start + SIZE; c++) to[c] = count ? sum / (count * SIZE) : 0;
    }
}

/* The slots are x, the gain, the shift, y, and each sample's means and inverse deviations. */
static void normalise(job *w, long sample) {
    SAMPLE
    real *mean = slot[4].data + sample * WIDTH, *inverse = slot[5].data + sample * WIDTH;
    LOCAL scale[WIDTH];
    SUM(AT(0))
    group_means(mean, sums, count);
    SUM((AT(0) - OF(mean)) * (AT(0) - OF(mean)))
    group_means(inverse, sums, count);
    for (long c = 0; c < WIDTH; c++) {
        inverse[c] = 1 / sqrt(inverse[c] + EPS);
        scale[c] = inverse[c] * slot[1].data[c];
    }
    FILL(3, fused(AT(0) - OF(mean), OF(scale), OF(slot[2].data)))
}

/* The slots are x, the gain, the shift, the means, the inverse deviations, y's gradient, the three
   gradients, and each sample's share of the last two. */
static void pull_back(job *w, long sample) {
    SAMPLE
    const real *mean = slot[3].data + sample * WIDTH, *inverse = slot[4].data + sample * WIDTH;
    real *gain = slot[1].data, *shares = slot[9].data + sample * slot[9].step;
    LOCAL level[WIDTH], slope[WIDTH];
    SUM(AT(5) * (AT(0) - OF(mean)))
    for (long c = 0; c < WIDTH; c++) {
        shares[c] = sums[c] * inverse[c];
        sums[c] = shares[c] * gain[c] * inverse[c];
    }
    group_means(slope, sums, count);
    SUM(AT(5))
    for (long c = 0; c < WIDTH; c++) shares[WIDTH + c] = sums[c], sums[c] *= gain[c];
    group_means(level, sums, count);
    if (!slot[6].data) return;
    FILL(6, (AT(5) * OF(gain) - (OF(level) + (AT(0) - OF(mean)) * OF(slope))) * OF(inverse))
}

int forward(const graph *g, rows *given) {
    job w = {*g, given, g->edges, g->nodes, 0, g->edges};
    run(&w, normalise);
    return 0;
}

int backward(const graph *g, const rows *given) {
    rows slot[10];
    memcpy(slot, given, 9 * sizeof(rows));
    job w = {*g, slot, g->edges, g->nodes, 0, g->edges};
    if (!reserve(&slot[9], g->nodes, 2 * WIDTH, 0)) return 2;
    run(&w, pull_back);
    for (long n = 0; n < 2; n++) {
        rows shares = {slot[9].data + n * WIDTH, slot[9].step};
        if (!slot[7 + n].data) continue;
        memset(slot[7 + n].data, 0, WIDTH * sizeof(real));
        add_chunks(&w, slot[7 + n].data, shares, 1, WIDTH, 0);
    }
    free(slot[9].data);
    return 0;
}
