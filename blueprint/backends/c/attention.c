/* Dot-product attention. A tile of queries lies across the lanes and the keys go down the rows, so
   a softmax needs no work across lanes. The backward pass computes the weights again. */

#define TILE 32L
#define RUN 128L /* a sum over the keys is one of short sums, and so stays accurate */

/* [sample][head][row][channel] */
typedef struct { real *data; long sample, head, step; } array;

/* `y` is the result, or going backward its gradient. An array that is absent has no data. */
typedef struct {
    long samples, heads, queries, keys, width, value_width, is_causal;
    double scale;
    array q, k, v, bias, y, d_q, d_k, d_v, d_bias;
} call;

/* Going forward, a head's tiles are dealt out to so many `parts`. */
typedef struct { job w; const call *given; long parts; } task;

/* One head, and in it the tile of `size` queries from `first`, which hear the keys `from` and up
   `to`. The rest is room: `turned` for a tile with its rows across the lanes. */
typedef struct {
    long sample, head, first, size, from, to;
    real *k, *v, *q, *turned, *weights, *inverse, *seed, *slopes, *d_k, *d_v;
} place;

#define EACH_QUERY for (long c = 0; c < p->size; c += LANES)
#define AT(tile, row) (*(vec *)(tile + (row) * TILE + c))

static real *row_of(array x, const place *p, long row) {
    return x.data + p->sample * x.sample + p->head * x.head + row * x.step;
}

static void copy_scaled(real *to, long to_down, const real *from, long from_down, long m, long n, real scale) {
    for (long r = 0; r < m; r++, to += to_down, from += from_down) {
        long c = 0;
        for (; c + LANES <= n; c += LANES) *(vec *)(to + c) = *(const vec *)(from + c) * scale;
        for (; c < n; c++) to[c] = from[c] * scale;
    }
}

/* Copies the tile's rows of x to `plain`, and from there to `turned`. */
static void load_tile(const place *p, real *plain, array x, long width, real scale) {
    if (p->size < TILE || width % LANES) memset(plain, 0, TILE * PAD(width) * sizeof(real));
    copy_scaled(plain, PAD(width), row_of(x, p, p->first), x.step, p->size, width, scale);
    transpose(p->turned, TILE, plain, PAD(width), PAD(width), PAD(p->size));
}

static int is_heard(const place *p, long key) {
    EACH_QUERY if (any(AT(p->weights, key) != -INFINITY)) return 1;
    return 0;
}

/* Starts the scores with the bias, and leaves out the keys at either end that it hides. */
static void load_bias(const call *a, place *p) {
    for (long key = 0; p->size % LANES && key < p->to; key++)
        *(vec *)(p->weights + key * TILE + PAD(p->size) - LANES) = splat(-INFINITY);
    transpose(p->weights, TILE, row_of(a->bias, p, p->first), a->bias.step, p->to, p->size);
    while (p->to > 0 && !is_heard(p, p->to - 1)) p->to--;
    while (p->from < p->to && !is_heard(p, p->from)) p->from++;
}

/* At the limit, 2^power is 0. Only results that would be subnormal get there. */
INLINE vec exp_of_negative(vec a) {
    mask power;
    vec y = exp_less_one(at_least(a, splat(SINGLE ? -88 : -709)), splat(0), &power);
    return fused(y, two_to(power), two_to(power));
}

static void hide_later_keys(const place *p) {
    vec lane = {0};
    EACH_LANE lane[l] = l;
    for (long key = p->first + 1; key < p->to; key++)
        EACH_QUERY AT(p->weights, key) = pick(lane < (real)(key - p->first - c), splat(-INFINITY), AT(p->weights, key));
}

/* The softmax is `weights` times `inverse`. It is 0 for a query that hears nothing. */
static void weigh(const call *a, place *p) {
    p->size = least(TILE, a->queries - p->first);
    p->from = 0, p->to = a->is_causal ? least(a->keys, p->first + p->size) : a->keys;
    load_tile(p, p->q, a->q, a->width, a->scale);
    if (a->bias.data) load_bias(a, p);
    multiply(p->to - p->from, p->size, a->width, a->bias.data != 0, p->weights + p->from * TILE, TILE,
        p->k + p->from * a->width, a->width, 1, p->turned, TILE, 1);
    if (a->is_causal) hide_later_keys(p);
    real *weights = p->weights;
    EACH_QUERY {
        vec top = splat(LOWEST), total = {0};
        for (long key = p->from; key < p->to; key++) top = at_least(top, AT(weights, key));
        for (long key = p->from; key < p->to;) {
            vec sum = {0};
            UNROLL_BY(2) for (long stop = least(key + RUN, p->to); key < stop; key++)
                sum += AT(weights, key) = exp_of_negative(AT(weights, key) - top);
            total += sum;
        }
        AT(p->inverse, 0) = pick(total == 0, splat(0), 1 / total);
    }
}

/* Each query's sum of the keys' `values` by these weights, times its factor, goes to its row of y. */
static void store_sums(const place *p, array y, const real *values, long width, const real *weights, const real *factors) {
    if (p->from == p->to) memset(p->turned, 0, width * TILE * sizeof(real));
    for (long key = p->from; key < p->to; key += RUN)
        multiply(width, p->size, least(RUN, p->to - key), key > p->from, p->turned, TILE,
            values + key * width, 1, width, weights + key * TILE, TILE, 1);
    for (long channel = 0; channel < width; channel++) EACH_QUERY AT(p->turned, channel) *= AT(factors, 0);
    transpose(row_of(y, p, p->first), y.step, p->turned, TILE, p->size, width);
}

/* Adds to each key's row the sum of the tile's `rows` by these weights. */
static void add_to_keys(const place *p, real *sums, const real *rows, long width, const real *weights) {
    multiply(p->to - p->from, width, p->size, 1, sums + p->from * PAD(width), PAD(width),
        weights + p->from * TILE, TILE, 1, rows, PAD(width), 1);
}

static void forward_head(const call *a, place *p, long part, long parts) {
    for (p->first = part * TILE; p->first < a->queries; p->first += parts * TILE) {
        weigh(a, p);
        store_sums(p, a->y, p->v, a->value_width, p->weights, p->inverse);
    }
}

/* `slopes` goes from the gradient by the weights to that by the scores. */
static void back_through_softmax(const place *p, real scale) {
    real *weights = p->weights, *slopes = p->slopes;
    EACH_QUERY {
        vec inverse = AT(p->inverse, 0), mean = {0};
        for (long key = p->from; key < p->to;) {
            vec sum = {0};
            for (long stop = least(key + RUN, p->to); key < stop; key++)
                sum += (AT(weights, key) *= inverse) * AT(slopes, key);
            mean += sum;
        }
        for (long key = p->from; key < p->to; key++) AT(slopes, key) = AT(weights, key) * (AT(slopes, key) - mean);
        AT(p->inverse, 0) = splat(scale);
    }
}

static void backward_head(const call *a, place *p, long part, long parts) {
    long width = a->width, values = a->value_width;
    memset(p->d_k, 0, a->keys * PAD(width) * sizeof(real));
    memset(p->d_v, 0, a->keys * PAD(values) * sizeof(real));
    for (p->first = 0; p->first < a->queries; p->first += TILE) {
        weigh(a, p);
        load_tile(p, p->seed, a->y, values, 1);
        real *slopes = p->slopes + p->from * TILE;
        multiply(p->to - p->from, p->size, values, 0, slopes, TILE, p->v + p->from * values, values, 1, p->turned, TILE, 1);
        back_through_softmax(p, a->scale);
        if (a->d_q.data) store_sums(p, a->d_q, p->k, width, p->slopes, p->inverse);
        if (a->d_k.data) add_to_keys(p, p->d_k, p->q, width, p->slopes);
        if (a->d_v.data) add_to_keys(p, p->d_v, p->seed, values, p->weights);
        if (!a->d_bias.data) continue;
        for (long r = 0; r < p->size; r++) memset(row_of(a->d_bias, p, p->first + r), 0, a->keys * sizeof(real));
        transpose(row_of(a->d_bias, p, p->first) + p->from, a->d_bias.step, slopes, TILE, p->size, p->to - p->from);
    }
    if (a->d_k.data) copy_scaled(row_of(a->d_k, p, 0), a->d_k.step, p->d_k, PAD(width), a->keys, width, 1);
    if (a->d_v.data) copy_scaled(row_of(a->d_v, p, 0), a->d_v.step, p->d_v, PAD(values), a->keys, values, 1);
}

static void each_head(job *w, long chunk, void work(const call *, place *, long part, long parts)) {
    const call *a = ((task *)w)->given;
    long parts = ((task *)w)->parts, count = a->samples * a->heads * parts;
    long widest = PAD(a->width > a->value_width ? a->width : a->value_width);
    long keys = a->keys * widest, tile = TILE * widest, scores = a->keys * TILE;
    place p;
    real **rooms[] = {&p.k, &p.v, &p.q, &p.turned, &p.weights, &p.inverse, &p.seed, &p.slopes, &p.d_k, &p.d_v};
    long sizes[] = {keys, keys, tile, tile, scores, TILE, tile, scores, keys, keys}, total = 0;
    int used = work == backward_head ? 10 : 6;
    for (int n = 0; n < used; n++) total += sizes[n];
    rows room;
    if (!reserve(&room, 1, total, 0)) {
        w->fault = 2;
        return;
    }
    for (long n = 0, start = 0; n < used; start += sizes[n++]) *rooms[n] = room.data + start;
    for (long n = count * chunk / w->chunks; n < count * (chunk + 1) / w->chunks; n++) {
        p.sample = n / parts / a->heads, p.head = n / parts % a->heads;
        /* Where they lie, a head's rows are so far apart that they would share few lines of the cache. */
        copy_scaled(p.k, a->width, row_of(a->k, &p, 0), a->k.step, a->keys, a->width, 1);
        copy_scaled(p.v, a->value_width, row_of(a->v, &p, 0), a->v.step, a->keys, a->value_width, 1);
        work(a, &p, n % parts, parts);
    }
    free(room.data);
}

static void forward_chunk(job *w, long chunk) { each_head(w, chunk, forward_head); }
static void backward_chunk(job *w, long chunk) { each_head(w, chunk, backward_head); }

/* No sum crosses two chunks, so their number may follow the threads. */
static int run_heads(const graph *g, const call *a, long parts, void sweep(job *, long)) {
    task t = {{.g = *g, .chunks = least(a->samples * a->heads * parts, 16 * g->threads)}, a, parts};
    run(&t.w, sweep);
    return t.w.fault;
}

int forward(const graph *g, const call *a) {
    long heads = a->samples * a->heads, wanted = (4 * g->threads + heads - 1) / heads;
    return run_heads(g, a, least(wanted, (a->queries + TILE - 1) / TILE), forward_chunk);
}

int backward(const graph *g, const call *a) { return run_heads(g, a, 1, backward_chunk); }
