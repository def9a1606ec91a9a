/* A batch norm in training, to whose result another value may be added, and which a ReLU may follow.
   The sizes come with each call, so one library serves them all.

   Narrow rows are taken several to a `line`, which fills whole vectors. Each channel's numbers are
   repeated to that length. */

#define RUN 32L /* so many lines are added up before their sum goes into a double */

typedef struct { long width, adds, rectifies; double eps; } layer;

/* `sums` and a run's `parts` have two lines for each chunk. The others from `mean` on are one line each. */
typedef struct {
    job w;
    layer l;
    long line, lines, numbers;
    const real *x, *other, *seed;
    real *y, *d_x, *d_other;
    double *sums;
    real *parts, *mean, *scale, *level, *slope;
} task;

static long length_of(const task *t, long r) { return least(t->line, t->numbers - r * t->line); }
static long first_line(const task *t, long chunk) { return t->lines * chunk / t->w.chunks; }

/* The gradient before the ReLU. As in torch, a NaN lets it through. */
INLINE vec pulled(const task *t, long start, long c, long n) {
    vec seed = get(t->seed + start, c, n);
    return t->l.rectifies ? pick(get(t->y + start, c, n) <= 0, (vec){0}, seed) : seed;
}

/* Of a and of a (x - mean), where a is x - mean, or going back the gradient. */
INLINE void take_sums(const task *given, long chunk, int goes_back) {
    const task t = *given;
    long last = first_line(&t, chunk + 1), step = PAD(t.line);
    double *sums = t.sums + 2 * chunk * step;
    real *parts = t.parts + 2 * chunk * step;
    for (long first = first_line(&t, chunk); first < last; first += RUN) {
        for (long r = first; r < least(first + RUN, last); r++)
            for (long c = 0, n = length_of(&t, r); c < n; c += LANES) {
                vec centred = get(t.x + r * t.line, c, n) - get(t.mean, c, n), *product = (vec *)(parts + step + c);
                vec a = goes_back ? pulled(&t, r * t.line, c, n) : centred;
                *(vec *)(parts + c) += a, *product = fused(a, centred, *product);
            }
        _Pragma("omp simd") for (long c = 0; c < 2 * step; c++) sums[c] += parts[c], parts[c] = 0;
    }
}

static void moments(job *w, long chunk) { take_sums((const task *)w, chunk, 0); }
static void gradient_sums(job *w, long chunk) { take_sums((const task *)w, chunk, 1); }

/* It leaves each channel's two means at the start of the first two lines of `sums`. */
static void take_means(task *t, void sweep(job *, long)) {
    long step = PAD(t->line);
    memset(t->sums, 0, 2 * t->w.chunks * step * sizeof(double));
    run(&t->w, sweep);
    for (long chunk = 1; chunk < t->w.chunks; chunk++)
        for (long c = 0; c < 2 * step; c++) t->sums[c] += t->sums[2 * chunk * step + c];
    for (double *own = t->sums; own < t->sums + 2 * step; own += step) {
        for (long c = t->line - 1; c >= t->l.width; c--) own[c - t->l.width] += own[c];
        for (long c = 0; c < t->l.width; c++) own[c] /= t->w.g.edges;
    }
}

static void repeat_channels(const task *t) {
    for (real *own = t->mean; own <= t->slope; own += t->line)
        for (long c = t->l.width; c < t->line; c++) own[c] = own[c - t->l.width];
}

static void normalise(job *w, long chunk) {
    const task t = *(const task *)w;
    for (long r = first_line(&t, chunk), last = first_line(&t, chunk + 1); r < last; r++)
        for (long c = 0, n = length_of(&t, r), start = r * t.line; c < n; c += LANES) {
            vec y = fused(get(t.x + start, c, n) - get(t.mean, c, n), get(t.scale, c, n), get(t.level, c, n));
            if (t.l.adds) y += get(t.other + start, c, n);
            put(t.y + start, c, n, t.l.rectifies ? pick(y < 0, (vec){0}, y) : y);
        }
}

static void pull_back(job *w, long chunk) {
    const task t = *(const task *)w;
    for (long r = first_line(&t, chunk), last = first_line(&t, chunk + 1); r < last; r++)
        for (long c = 0, n = length_of(&t, r), start = r * t.line; c < n; c += LANES) {
            vec seed = pulled(&t, start, c, n), centred = get(t.x + start, c, n) - get(t.mean, c, n);
            vec rest = seed - fused(centred, get(t.slope, c, n), get(t.level, c, n));
            if (t.d_x) put(t.d_x + start, c, n, rest * get(t.scale, c, n));
            if (t.d_other) put(t.d_other + start, c, n, seed);
        }
}

/* The first table is the layer, and the first slot is x. There is no memory if `sums` is 0. */
static task task_for(const graph *g, const rows *slot) {
    const layer l = *(const layer *)g->i;
    long line = l.width, numbers = g->edges * l.width;
    while (l.width < 8 * LANES && (line % LANES || line < 4 * LANES)) line += l.width;
    long lines = (numbers + line - 1) / line, chunks = least(least(16, 2 + lines / 256), 1 + numbers / 16384);
    task t = {{*g, 0, 0, chunks}, l, line, lines, numbers, slot[0].data};
    rows room;
    if (!reserve(&room, (4 * chunks + 4) * sizeof(double) / sizeof(real), PAD(line), 1)) return t;
    t.sums = (double *)room.data, t.parts = (real *)(t.sums + 2 * chunks * PAD(line));
    t.mean = t.parts + 2 * chunks * PAD(line);
    t.scale = t.mean + line, t.level = t.scale + line, t.slope = t.level + line;
    return t;
}

/* The slots are x, the gain, the shift, any other value, y, and the means and then the variances. */
int forward(const graph *g, const rows *slot) {
    task t = task_for(g, slot);
    if (!t.sums) return 2;
    long n = t.l.width, sampled = least(16, g->edges);
    real *statistics = slot[4 + t.l.adds].data;
    t.other = slot[3].data, t.y = slot[3 + t.l.adds].data;
    /* The moments are taken about the mean of a few rows, and again if that would cost digits. */
    for (long k = 0; k < sampled; k++)
        for (long c = 0; c < n; c++) t.mean[c] += t.x[g->edges * k / sampled * n + c] / sampled;
    for (int passes = 0, is_accurate = 0; passes < 2 && !is_accurate; passes++) {
        repeat_channels(&t), take_means(&t, moments);
        is_accurate = 1;
        for (long c = 0; c < n; c++) {
            double square = t.sums[PAD(t.line) + c], variance = square - t.sums[c] * t.sums[c];
            is_accurate &= square <= 2 * variance;
            statistics[c] = t.mean[c] += t.sums[c], statistics[n + c] = variance < 0 ? 0 : variance;
        }
    }
    for (long c = 0; c < n; c++)
        t.scale[c] = slot[1].data[c] / sqrt(statistics[n + c] + t.l.eps), t.level[c] = slot[2].data[c];
    repeat_channels(&t), run(&t.w, normalise);
    free(t.sums);
    return 0;
}

/* The slots are those of `forward`, but y only if it rectifies. Then come the gradient of y, and
   those of the inputs. */
int backward(const graph *g, const rows *slot) {
    task t = task_for(g, slot);
    if (!t.sums) return 2;
    const rows *later = slot + 3 + t.l.adds + t.l.rectifies, *found = later + 2;
    const real *statistics = later[0].data;
    long n = t.l.width;
    t.y = later[-1].data, t.seed = later[1].data, t.d_x = found[0].data;
    t.d_other = t.l.adds ? found[3].data : 0;
    memcpy(t.mean, statistics, n * sizeof(real));
    repeat_channels(&t), take_means(&t, gradient_sums);
    for (long c = 0; c < n; c++) {
        double inverse = 1 / sqrt(statistics[n + c] + t.l.eps), product = t.sums[PAD(t.line) + c] * inverse;
        t.scale[c] = slot[1].data[c] * inverse, t.level[c] = t.sums[c], t.slope[c] = product * inverse;
        if (found[1].data) found[1].data[c] = product * g->edges;
        if (found[2].data) found[2].data[c] = t.sums[c] * g->edges;
    }
    if (t.d_x || t.d_other) repeat_channels(&t), run(&t.w, pull_back);
    free(t.sums);
    return 0;
}
