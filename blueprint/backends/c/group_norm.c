/* A norm over each sample's rows, in GROUPS groups of WIDTH channels. A sample is a chunk. */

#define SIZE (WIDTH / GROUPS)
#define EACH_ROW(from, to) for (long p = from, e; p < (to) && (e = number[p], 1); p++)
#define ROW(n) (slot[n].data + e * slot[n].step)

/* Each channel's sum of a term, in short runs, so that a long sample loses no digits. */
#define SUM(sums, term)                                                       \
    memset(sums, 0, sizeof sums);                                             \
    for (long from = first; from < last; from += 32) {                        \
        LOCAL part[PAD(WIDTH)];                                               \
        CHANNELS(WIDTH) {                                                     \
            vec sum = {0};                                                    \
            EACH_ROW(from, least(from + 32, last)) sum += term;               \
            *(vec *)(part + c) = sum;                                         \
        }                                                                     \
        for (long c = 0; c < WIDTH; c++) sums[c] += part[c];                  \
    }

#define SAMPLE                                                                \
    const rows *slot = w->slot;                                               \
    const int *number = w->g.by_i + w->g.nodes + 2 + w->g.edges + AHEAD;      \
    long first = w->g.by_i[sample], last = w->g.by_i[sample + 1];             \
    double sums[WIDTH];
#define OF(row) get(row, c, WIDTH)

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
    SUM(sums, OF(ROW(0)))
    group_means(mean, sums, last - first);
    SUM(sums, (OF(ROW(0)) - OF(mean)) * (OF(ROW(0)) - OF(mean)))
    group_means(inverse, sums, last - first);
    for (long c = 0; c < WIDTH; c++) {
        inverse[c] = 1 / sqrt(inverse[c] + EPS);
        scale[c] = inverse[c] * slot[1].data[c];
    }
    EACH_ROW(first, last) CHANNELS(WIDTH)
        put(ROW(3), c, WIDTH, fused(OF(ROW(0)) - OF(mean), OF(scale), OF(slot[2].data)));
}

/* The slots are x, the gain, the shift, the means, the inverse deviations, y's gradient, the three
   gradients, and each sample's share of the last two. */
static void pull_back(job *w, long sample) {
    SAMPLE
    const real *mean = slot[3].data + sample * WIDTH, *inverse = slot[4].data + sample * WIDTH;
    real *gain = slot[1].data, *shares = slot[9].data + sample * slot[9].step;
    LOCAL level[WIDTH], slope[WIDTH];
    SUM(sums, OF(ROW(5)) * (OF(ROW(0)) - OF(mean)))
    for (long c = 0; c < WIDTH; c++) {
        shares[c] = sums[c] * inverse[c];
        sums[c] = shares[c] * gain[c] * inverse[c];
    }
    group_means(slope, sums, last - first);
    SUM(sums, OF(ROW(5)))
    for (long c = 0; c < WIDTH; c++) shares[WIDTH + c] = sums[c], sums[c] *= gain[c];
    group_means(level, sums, last - first);
    if (slot[6].data) EACH_ROW(first, last) CHANNELS(WIDTH) {
        vec rest = OF(level) + (OF(ROW(0)) - OF(mean)) * OF(slope);
        put(ROW(6), c, WIDTH, (OF(ROW(5)) * OF(gain) - rest) * OF(inverse));
    }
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
