/* A linear map that commutes with a finite group, from its weights as they are stored. The sizes
   come with each call, so one library serves them all.

   A row has `sources` components of `inputs` channels, and becomes `targets` of `outputs`. Between
   regular fields it goes through the group's Fourier basis, where the map is a small matrix for each
   of several `spaces`. Otherwise there is one space, with all the components. */

#define TILE 48L
#define ROW(n) (PAD(n) < PANEL ? LANES : PANELS(n) | PANEL) /* no power of 2, for the cache */

typedef struct { long sources, targets; } space;
typedef struct { long sources, targets, inputs, outputs, maps, biases, spaces; space own[]; } layer;

/* `transform` is [frequency][component], or 0. `bias_basis` is [target][bias]. `blocks` has for
   each space [source][target][map]. `matrices` has each space's, as [source, input][target, output],
   or going backward its transpose. A row of `sums` has the gradients by those, and then by the biases. */
typedef struct {
    job w;
    const layer *l;
    const real *transform, *bias_basis, *blocks;
    rows x, y, d_x, matrices, bias, sums;
    int wants_weights;
} task;

static long depth_of(const layer *l, long s) { return l->own[s].sources * l->inputs; }
static long width_of(const layer *l, long s) { return l->own[s].targets * l->outputs; }

static long numbers_in(const layer *l, int is_transposed) {
    long total = 0;
    for (long s = 0; s < l->spaces; s++)
        total += is_transposed ? width_of(l, s) * ROW(depth_of(l, s)) : depth_of(l, s) * ROW(width_of(l, s));
    return total;
}

INLINE void mix_few(long m, long n, long depth, int adds, real *y, const real *a, long down, long across, const real *b) {
    for (long r = 0; r < m; r++, y += n, a += down) {
        vec factors[2];
        UNROLLED(2) for (long k = 0; k < depth; k++) factors[k] = splat(a[k * across]);
        UNROLL_BY(2) for (long c = 0; c + LANES <= n; c += LANES) {
            vec sum = adds ? *(vec *)(y + c) : (vec){0};
            UNROLLED(2) for (long k = 0; k < depth; k++) sum = fused(factors[k], *(const vec *)(b + k * n + c), sum);
            *(vec *)(y + c) = sum;
        }
    }
}

/* `multiply`, for rows of exactly n numbers that follow each other, and quicker at a small depth. */
static void mix(long m, long n, long depth, int adds, real *y, const real *a, long down, long across, const real *b) {
    long whole = n - n % LANES;
    if (depth == 2 && !adds) mix_few(m, n, 2, 0, y, a, down, across, b);
    else if (depth == 1) mix_few(m, n, 1, adds, y, a, down, across, b);
    else if (whole) multiply(m, whole, depth, adds, y, n, a, down, across, b, n, 1);
    for (long r = 0; whole < n && r < m; r++)
        for (long c = whole; c < n; c++) {
            real sum = adds ? y[r * n + c] : 0;
            for (long k = 0; k < depth; k++) sum += a[r * down + k * across] * b[k * n + c];
            y[r * n + c] = sum;
        }
}

/* From `weights`, as [input][map][output], to `matrices`, or a gradient the other way. */
static void expand_weights(const task *t, real *weights, real *matrices, int goes_back) {
    const layer *l = t->l;
    const real *block = t->blocks;
    for (long s = 0; s < l->spaces; s++) {
        long targets = l->own[s].targets;
        for (long b = 0; b < l->own[s].sources; b++, block += targets * l->maps)
            for (long i = 0; i < l->inputs; i++, matrices += ROW(width_of(l, s))) {
                real *own = weights + i * l->maps * l->outputs;
                if (goes_back) mix(l->maps, l->outputs, targets, s || b, own, block, 1, l->maps, matrices);
                else mix(targets, l->outputs, l->maps, 0, matrices, block, l->maps, 1, own);
            }
    }
}

static rows from_row(rows all, long first) { return (rows){all.data + first * all.step, all.step}; }

/* Some of a tensor's rows in the basis: `own` themselves, or else the `tile` that stands for them. */
typedef struct { rows at, own; long size, components, n; } window;

static window window_on(const task *t, rows all, long first, long size, long components, long n, rows tile) {
    int is_in_place = !t->transform && components * n % LANES == 0;
    return (window){is_in_place ? from_row(all, first) : tile, from_row(all, first), size, components, n};
}

static void move(const task *t, window v, int goes_back) {
    long m = v.components;
    for (long r = 0; v.at.data != v.own.data && r < v.size; r++) {
        real *tile = v.at.data + r * v.at.step, *own = v.own.data + r * v.own.step;
        if (!t->transform) memcpy(goes_back ? own : tile, goes_back ? tile : own, m * v.n * sizeof(real));
        else if (goes_back) mix(m, v.n, m, 0, own, t->transform, 1, m, tile);
        else mix(m, v.n, m, 0, tile, t->transform, m, 1, own);
    }
}

/* A product may spill into the next space's columns, so the spaces go in their order. */
static void multiply_spaces(const task *t, rows to, rows from, long size, int goes_back) {
    const real *matrix = t->matrices.data;
    for (long s = 0; s < t->l->spaces; s++) {
        long depth = goes_back ? width_of(t->l, s) : depth_of(t->l, s);
        long n = goes_back ? depth_of(t->l, s) : width_of(t->l, s);
        multiply(size, n, depth, 0, to.data, to.step, from.data, from.step, 1, matrix, ROW(n), 1);
        to.data += n, from.data += depth, matrix += depth * ROW(n);
    }
}

static void forward_tile(const task *t, long chunk, long first, long size, rows x_tile, rows y_tile) {
    const layer *l = t->l;
    window x = window_on(t, t->x, first, size, l->sources, l->inputs, x_tile);
    window y = window_on(t, t->y, first, size, l->targets, l->outputs, y_tile);
    move(t, x, 0);
    multiply_spaces(t, y.at, x.at, size, 0);
    const real *bias = t->bias.data;
    for (long r = 0, n = y.components * y.n; bias && r < size; r++)
        CHANNELS(n) *(vec *)(y.at.data + r * y.at.step + c) += *(const vec *)(bias + c);
    move(t, y, 1);
}

static void backward_tile(const task *t, long chunk, long first, long size, rows x_tile, rows y_tile) {
    const layer *l = t->l;
    int adds = first > t->w.g.edges * chunk / t->w.chunks;
    real *sums = t->sums.data + chunk * t->sums.step;
    window seed = window_on(t, t->y, first, size, l->targets, l->outputs, y_tile);
    rows y = seed.at;
    move(t, seed, 0);
    if (t->wants_weights) {
        window given = window_on(t, t->x, first, size, l->sources, l->inputs, x_tile);
        rows x = given.at;
        move(t, given, 0);
        for (long s = 0, a = 0, b = 0; s < l->spaces; a += depth_of(l, s), b += width_of(l, s), s++) {
            long depth = depth_of(l, s), n = width_of(l, s);
            multiply(depth, n, size, adds, sums, ROW(n), x.data + a, 1, x.step, y.data + b, y.step, 1);
            sums += depth * ROW(n);
        }
    }
    CHANNELS(l->targets * l->outputs) {
        vec sum = {0};
        for (long r = 0; r < size; r++) sum += *(vec *)(y.data + r * y.step + c);
        *(vec *)(sums + c) = adds ? *(vec *)(sums + c) + sum : sum;
    }
    if (!t->d_x.data) return;
    window d_x = window_on(t, t->d_x, first, size, l->sources, l->inputs, x_tile);
    multiply_spaces(t, d_x.at, y, size, 1);
    move(t, d_x, 1);
}

static void each_tile(job *w, long chunk) {
    const task *t = (const task *)w;
    long first = w->g.edges * chunk / w->chunks, last = w->g.edges * (chunk + 1) / w->chunks;
    long size = least(TILE, last - first);
    rows x, y;
    if (reserve(&x, size, ROW(t->l->sources * t->l->inputs + LANES), 1) & reserve(&y, size, ROW(t->l->targets * t->l->outputs + LANES), 1))
        for (; first < last; first += TILE)
            (t->sums.data ? backward_tile : forward_tile)(t, chunk, first, least(TILE, last - first), x, y);
    else w->fault = 2;
    free(x.data), free(y.data);
}

/* The first table is the layer. The next two have its numbers, as floats and as doubles. */
static task task_for(const graph *g, long grain) {
    const layer *l = (const layer *)g->i;
    const real *numbers = SINGLE ? (const real *)g->j : (const real *)g->by_i;
    const real *bias_basis = numbers + (l->spaces > 1 ? l->sources * l->sources : 0);
    long work = numbers_in(l, 0) * g->edges, chunks = 1, most = least(16, g->edges / grain);
    while (work / chunks > 1 << 19 && (chunks == 1 ? g->edges > 1 : chunks <= most)) chunks *= 2;
    return (task){{*g, 0, 0, chunks}, l, l->spaces > 1 ? numbers : 0, bias_basis, bias_basis + l->targets * l->biases};
}

static int make_matrices(task *t, const real *stored, int is_transposed) {
    const layer *l = t->l;
    long columns = l->inputs * l->maps;
    rows weights, plain, turned = {0};
    int ok = reserve(&weights, columns, l->outputs, 0) & reserve(&plain, 1, numbers_in(l, 0), 1);
    if (ok) {
        transpose(weights.data, l->outputs, stored, columns, columns, l->outputs);
        expand_weights(t, weights.data, plain.data, 0);
    }
    free(weights.data);
    t->matrices = plain;
    if (!ok || !is_transposed) return ok;
    ok = reserve(&turned, 1, numbers_in(l, 1), 1);
    for (long s = 0, to = 0, from = 0; ok && s < l->spaces; s++) {
        long depth = depth_of(l, s), n = width_of(l, s);
        transpose(turned.data + to, ROW(depth), plain.data + from, ROW(n), n, depth);
        to += n * ROW(depth), from += depth * ROW(n);
    }
    free(plain.data);
    t->matrices = turned;
    return ok;
}

/* The slots are x, the weights, any biases, and y. */
int forward(const graph *g, const rows *slot) {
    task t = task_for(g, TILE);
    const layer *l = t.l;
    t.x = slot[0], t.y = slot[l->biases ? 3 : 2];
    int ok = make_matrices(&t, slot[1].data, 0);
    if (ok && l->biases && (ok = reserve(&t.bias, 2, ROW(l->targets * l->outputs) + l->biases * l->outputs, 1))) {
        real *turned = t.bias.data + t.bias.step;
        transpose(turned, l->outputs, slot[2].data, l->biases, l->biases, l->outputs);
        mix(l->targets, l->outputs, l->biases, 0, t.bias.data, t.bias_basis, l->biases, 1, turned);
    }
    if (ok) run(&t.w, each_tile);
    free(t.matrices.data), free(t.bias.data);
    return ok ? t.w.fault : 2;
}

/* The slots are those of `forward`, with y's gradient for y, and then the inputs' gradients. */
int backward(const graph *g, const rows *slot) {
    task t = task_for(g, 4 * TILE);
    const layer *l = t.l;
    const rows *later = slot + (l->biases ? 3 : 2);
    real *d_weights = later[2].data, *d_bias = l->biases ? later[3].data : 0;
    t.x = slot[0], t.y = later[0], t.d_x = later[1], t.wants_weights = d_weights != 0;
    long start = d_weights ? numbers_in(l, 0) : 0, width = start + ROW(l->targets * l->outputs);
    long columns = l->inputs * l->maps;
    rows turned;
    int ok = reserve(&t.sums, t.w.chunks, width, 1) & reserve(&turned, columns + l->biases, l->outputs, 0);
    if (ok && t.d_x.data) ok = make_matrices(&t, slot[1].data, 1);
    if (ok) run(&t.w, each_tile);
    if ((ok &= !t.w.fault)) {
        job others = {.chunks = t.w.chunks - 1};
        if (others.chunks) add_chunks(&others, t.sums.data, from_row(t.sums, 1), width / LANES, LANES, LANES);
        if (d_weights) {
            expand_weights(&t, turned.data, t.sums.data, 1);
            transpose(d_weights, columns, turned.data, l->outputs, l->outputs, columns);
        }
        if (d_bias) {
            mix(l->biases, l->outputs, l->targets, 0, turned.data, t.bias_basis, 1, l->biases, t.sums.data + start);
            transpose(d_bias, l->biases, turned.data, l->outputs, l->outputs, l->biases);
        }
    }
    free(t.sums.data), free(turned.data), free(t.matrices.data);
    return ok ? 0 : 2;
}
