/* A norm over each sample's rows, in GROUPS groups of WIDTH channels.

   Samples of one size need no table. They may lie IN_PLANES, as [sample][channel][row], and then a
   chunk is one group of a sample, which stays in the cache. Otherwise it is a sample. The layouts
   differ only in these macros: AT(rows) is some of their numbers, and OF(array) has those channels'
   entries. SUMS gives each channel's sums of a and of a b, in short runs so as to lose no digits.
   There `m` is the mean, and `one` is a. */

#define SIZE (WIDTH / GROUPS)
#define PARTS (IN_PLANES ? GROUPS : 1)
#define EACH_CHANNEL for (long c = low; c < high; c++)
#define CHUNK                                                                         \
    const rows *slot = w->slot;                                                       \
    const int *start = w->g.by_i, *number = start ? start + w->g.nodes + 2 + w->g.edges + AHEAD : 0; \
    long sample = chunk / PARTS, low = chunk % PARTS * SIZE, high = low + WIDTH / PARTS; \
    long count = start ? start[sample + 1] - start[sample] : w->g.edges / w->g.nodes; \
    long first = start ? start[sample] : sample * count;                              \
    double sums[WIDTH], products[WIDTH];

#if IN_PLANES
#define PLANE(rows) (rows.data + first * WIDTH + c * count)
#define AT(rows) get(PLANE(rows) + p, 0, left)
#define OF(array) splat((array)[c])
#define LAST_VECTOR for (const long left = count - p; p < count; p = count)
#define NEXT(n, a, b) (one = a, sum##n += one, product##n = fused(one, b, product##n), p += LANES)
#define SUMS(a, b)                                                                    \
    EACH_CHANNEL {                                                                    \
        vec m = OF(mean), one;                                                        \
        wide_vec sum = {0}, product = {0};                                            \
        long p = 0;                                                                   \
        while (p + LANES <= count) { /* several sums take turns, so that none waits */ \
            const long left = LANES, stop = least(p + 64 * LANES, count);             \
            vec sum0 = {0}, sum1 = {0}, sum2 = {0}, sum3 = {0};                       \
            vec product0 = {0}, product1 = {0}, product2 = {0}, product3 = {0};       \
            while (p + 4 * LANES <= stop) NEXT(0, a, b), NEXT(1, a, b), NEXT(2, a, b), NEXT(3, a, b); \
            while (p + LANES <= stop) NEXT(0, a, b);                                  \
            sum = wide_sum(sum, (sum0 + sum1) + (sum2 + sum3));                       \
            product = wide_sum(product, (product0 + product1) + (product2 + product3)); \
        }                                                                             \
        sums[c] = sum_of_lanes(sum), products[c] = sum_of_lanes(product);             \
        LAST_VECTOR {                                                                 \
            vec rest = (one = a, one * (b));                                          \
            for (long l = 0; l < left; l++) sums[c] += one[l], products[c] += rest[l]; \
        }                                                                             \
    }
#define FILL(rows, constants, value)                                                  \
    EACH_CHANNEL {                                                                    \
        constants;                                                                    \
        long p = 0;                                                                   \
        for (const long left = LANES; p + LANES <= count; p += LANES)                 \
            put(PLANE(rows) + p, 0, left, value);                                     \
        LAST_VECTOR put(PLANE(rows) + p, 0, left, value);                             \
    }
#else
#define EACH_ROW(from, to) for (long p = from, e; p < (to) && (e = number ? number[p] : p, 1); p++)
#define AT(rows) OF(rows.data + e * rows.step)
#define OF(array) get(array, c, WIDTH)
#define SUMS(a, b)                                                                    \
    EACH_CHANNEL sums[c] = products[c] = 0;                                           \
    for (long from = first; from < first + count; from += 32) {                       \
        LOCAL parts[2][PAD(WIDTH)];                                                   \
        CHANNELS(WIDTH) {                                                             \
            vec m = OF(mean), one, sum = {0}, product = {0};                          \
            EACH_ROW(from, least(from + 32, first + count))                           \
                one = a, sum += one, product = fused(one, b, product);                \
            *(vec *)(parts[0] + c) = sum, *(vec *)(parts[1] + c) = product;           \
        }                                                                             \
        EACH_CHANNEL sums[c] += parts[0][c], products[c] += parts[1][c];              \
    }
#define FILL(rows, constants, value)                                                  \
    EACH_ROW(first, first + count) CHANNELS(WIDTH) {                                  \
        constants;                                                                    \
        put(rows.data + e * rows.step, c, WIDTH, value);                              \
    }
#endif

/* Each channel from `low` to `high` gets its group's mean. */
static void take_means(double *sums, long count, long low, long high) {
    for (long start = low; start < high; start += SIZE) {
        double sum = 0;
        for (long c = start; c < start + SIZE; c++) sum += sums[c];
        for (long c = start; c < start + SIZE; c++) sums[c] = count ? sum / (count * SIZE) : 0;
    }
}

/* The slots are x, the gain, the shift, y, and each sample's means and then inverse deviations. */
static void normalise(job *w, long chunk) {
    CHUNK
    const rows x = slot[0], y = slot[3];
    real *mean = slot[4].data + sample * 2 * WIDTH, *inverse = mean + WIDTH;
    LOCAL scale[WIDTH];
    /* The moments are taken about 0, and again about the mean if that would cost digits. */
    EACH_CHANNEL mean[c] = 0;
    for (int passes = 0, is_accurate = 0; passes < 2 && !is_accurate; passes++) {
        SUMS(AT(x) - m, one)
        take_means(sums, count, low, high), take_means(products, count, low, high);
        is_accurate = 1;
        EACH_CHANNEL {
            double variance = products[c] - sums[c] * sums[c];
            is_accurate &= products[c] <= 2 * variance && variance < __builtin_inf();
            mean[c] += sums[c], products[c] = variance < 0 ? 0 : variance;
        }
    }
    EACH_CHANNEL {
        inverse[c] = 1 / sqrt(products[c] + EPS);
        scale[c] = inverse[c] * slot[1].data[c];
    }
    FILL(y, vec m = OF(mean); vec a = OF(scale); vec b = OF(slot[2].data), fused(AT(x) - m, a, b))
}

/* The slots are x, the gain, the shift, those statistics, y's gradient, the three gradients, and
   each sample's share of the last two. */
static void pull_back(job *w, long chunk) {
    CHUNK
    const rows x = slot[0], d_y = slot[4], d_x = slot[5];
    const real *mean = slot[3].data + sample * 2 * WIDTH, *inverse = mean + WIDTH;
    real *gain = slot[1].data, *shares = slot[8].data + sample * slot[8].step;
    LOCAL level[WIDTH], slope[WIDTH];
    SUMS(AT(d_y), AT(x) - m)
    EACH_CHANNEL {
        shares[c] = products[c] * inverse[c], shares[WIDTH + c] = sums[c];
        products[c] *= inverse[c] * gain[c] * inverse[c], sums[c] *= gain[c];
    }
    take_means(sums, count, low, high), take_means(products, count, low, high);
    EACH_CHANNEL level[c] = sums[c], slope[c] = products[c];
    if (!d_x.data) return;
    FILL(
        d_x, vec m = OF(mean); vec a = OF(gain); vec b = OF(level); vec s = OF(slope); vec k = OF(inverse),
        (AT(d_y) * a - fused(AT(x) - m, s, b)) * k
    )
}

int forward(const graph *g, rows *given) {
    job w = {*g, given, g->edges, g->nodes * PARTS, 0, g->edges};
    run(&w, normalise);
    return 0;
}

int backward(const graph *g, const rows *given) {
    rows slot[9];
    memcpy(slot, given, 8 * sizeof(rows));
    job w = {*g, slot, g->edges, g->nodes * PARTS, 0, g->edges}, samples = {.chunks = g->nodes};
    if (!reserve(&slot[8], g->nodes, 2 * WIDTH, 0)) return 2;
    run(&w, pull_back);
    for (long n = 0; n < 2; n++) {
        rows shares = {slot[8].data + n * WIDTH, slot[8].step};
        if (!slot[6 + n].data) continue;
        memset(slot[6 + n].data, 0, WIDTH * sizeof(real));
        add_chunks(&samples, slot[6 + n].data, shares, 1, WIDTH, 0);
    }
    free(slot[8].data);
    return 0;
}
