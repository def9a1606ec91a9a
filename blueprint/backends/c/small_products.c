/* Sums of products with small matrices, which each row's label may choose. The sizes come with each
   call, so one library serves them all. Rows are visited in runs of one label. */

#define TILE 96L

/* A label's matrix is [outputs][inputs], or if `is_turned`, [inputs][outputs]. A term that
   `continues` is added to the one before it. The list ends with a term of no components. */
typedef struct { long components, inputs, outputs, is_turned, has_bias, continues; } shape;

/* `y` is the sum, or going backward its gradient. `packed` has a matrix for each run. `sums` has a
   row for each part of a run that lies in one chunk, with the gradients of the matrix and bias. */
typedef struct { shape s; rows x, matrix, bias, y, d_x, d_matrix, d_bias, packed, sums; } term;
typedef struct { job w; term *terms; long count, runs; const long *order, *labels, *ends; } task;

static long sums_down(shape s) { return PANELS(s.is_turned ? s.outputs : s.inputs); }
static long sums_height(shape s) { return s.is_turned ? s.inputs : s.outputs; }
static long run_end(const task *t, long run) { return t->order ? t->ends[run] : t->w.g.edges; }
static long label_of(const task *t, long run) { return t->order ? t->labels[run] : 0; }
static long chunk_start(const task *t, long chunk) { return t->w.g.edges * chunk / t->w.chunks; }

/* Some rows of a tensor, with each component as a row of its own. They are used where they lie if
   they follow each other and fill whole vectors, and otherwise go through a `tile`. */
typedef struct { rows at, whole; long components, width, first, size; real *tile; } window;

static window window_on(const task *t, rows of, long components, long width, long first, long size, real *tile) {
    int is_even = !t->order && width % LANES == 0 && (components == 1 || of.step == components * width);
    rows own = {of.data + first * of.step, components == 1 ? of.step : width};
    return (window){is_even ? own : (rows){tile, PANELS(width)}, of, components, width, first, size, is_even ? 0 : tile};
}

static void move(const task *t, window v, int back) {
    real *tile = v.tile;
    for (long p = v.first; tile && p < v.first + v.size; p++)
        for (long n = 0; n < v.components; n++, tile += v.at.step) {
            real *row = v.whole.data + (t->order ? t->order[p] : p) * v.whole.step + n * v.width;
            real *to = back ? row : tile, *from = back ? tile : row;
            long c = 0;
            for (; c + LANES <= v.width; c += LANES) *(vec *)(to + c) = *(vec *)(from + c);
            if (c < v.width && !back) *(vec *)(to + c) = (vec){0};
            if (c < v.width) memcpy(to + c, from + c, (v.width - c) * sizeof(real));
        }
}

static void forward_tile(const task *t, const term *own, long run, long chunk, long first, long size, real *room, long half) {
    long components = own->s.components, n = own->s.outputs, m = size * components;
    window y = window_on(t, own->y, components, n, first, size, room);
    const term *end = own + 1;
    while (end < t->terms + t->count && end->s.continues) end++;
    for (const term *one = own; one < end; one++) {
        long depth = one->s.inputs;
        window x = window_on(t, one->x, components, depth, first, size, room + half);
        move(t, x, 0);
        const real *matrix = one->packed.data + run * one->packed.step;
        multiply(m, n, depth, one > own, y.at.data, y.at.step, x.at.data, x.at.step, 1, matrix, PANEL, depth);
        for (long c = 0; one->s.has_bias && c < n; c += LANES) {
            vec bias = {0};
            memcpy(&bias, one->bias.data + label_of(t, run) * n + c, least(LANES, n - c) * sizeof(real));
            for (long r = 0; r < m; r++) *(vec *)(y.at.data + r * y.at.step + c) += bias;
        }
    }
    move(t, y, 1);
}

static void backward_tile(const task *t, const term *own, long run, long chunk, long first, long size, real *room, long half) {
    long components = own->s.components, n = own->s.outputs, m = size * components;
    int adds = first > chunk_start(t, chunk) && (run == 0 || first > run_end(t, run - 1));
    window y = window_on(t, own->y, components, n, first, size, room);
    move(t, y, 0);
    for (const term *one = own; one == own || (one < t->terms + t->count && one->s.continues); one++) {
        long width = one->s.inputs, down = sums_down(one->s), height = sums_height(one->s);
        real *sums = one->sums.data + (chunk + run) * one->sums.step;
        if (one->d_x.data) {
            window d_x = window_on(t, one->d_x, components, width, first, size, room + half);
            const real *matrix = one->packed.data + run * one->packed.step;
            multiply(m, width, n, 0, d_x.at.data, d_x.at.step, y.at.data, y.at.step, 1, matrix, PANEL, n);
            move(t, d_x, 1);
        }
        if (one->d_matrix.data) {
            window x = window_on(t, one->x, components, width, first, size, room + half);
            move(t, x, 0);
            rows a = one->s.is_turned ? x.at : y.at, b = one->s.is_turned ? y.at : x.at;
            multiply(height, width + n - height, m, adds, sums, down, a.data, 1, a.step, b.data, b.step, 1);
        }
        for (long c = 0; one->d_bias.data && c < n; c += LANES) {
            vec sum = {0}, *to = (vec *)(sums + height * down + c);
            for (long r = 0; r < m; r++) sum += *(vec *)(y.at.data + r * y.at.step + c);
            *to = adds ? *to + sum : sum;
        }
    }
}

typedef void tile_work(const task *, const term *, long run, long chunk, long first, long size, real *room, long half);

static void each_tile(job *w, long chunk, tile_work work) {
    const task *t = (const task *)w;
    long half = 0, first = chunk_start(t, chunk), last = chunk_start(t, chunk + 1);
    for (const term *one = t->terms; one < t->terms + t->count; one++) {
        long widest = one->s.inputs > one->s.outputs ? one->s.inputs : one->s.outputs;
        long size = (TILE > one->s.components ? TILE : one->s.components) * PANELS(widest);
        half = size > half ? size : half;
    }
    rows room;
    if (!reserve(&room, 2, half, 0)) {
        w->fault = 2;
        return;
    }
    for (long run = 0; first < last; run++) {
        long end = least(run_end(t, run), last);
        for (const term *one = t->terms; one < t->terms + t->count; one++) {
            long tile = TILE > one->s.components ? TILE / one->s.components : 1;
            for (long p = first; !one->s.continues && p < end; p += tile)
                work(t, one, run, chunk, p, least(tile, end - p), room.data, half);
        }
        first = end > first ? end : first;
    }
    free(room.data);
}

static void forward_chunk(job *w, long chunk) { each_tile(w, chunk, forward_tile); }
static void backward_chunk(job *w, long chunk) { each_tile(w, chunk, backward_tile); }

/* Each run's matrix in panels. A lone one with a step of 1 lies in memory transposed. */
static int pack_runs(const task *t, term *one, int is_backward) {
    long depth = is_backward ? one->s.outputs : one->s.inputs, n = one->s.inputs + one->s.outputs - depth;
    if (!reserve(&one->packed, t->runs, depth * PANELS(n), 0)) return 0;
    for (long run = 0; run < t->runs; run++) {
        rows matrix = {one->matrix.data + label_of(t, run) * depth * n, t->order ? 0 : one->matrix.step};
        pack_whole(one->packed.data + run * one->packed.step, matrix, depth, n, is_backward == one->s.is_turned);
    }
    return 1;
}

static void add_up_runs(const task *t, const term *one) {
    long height = sums_height(one->s), down = sums_down(one->s), n = one->s.outputs;
    long size = one->s.inputs * n, labels = t->w.g.nodes;
    if (one->d_matrix.data) memset(one->d_matrix.data, 0, labels * size * sizeof(real));
    if (one->d_bias.data) memset(one->d_bias.data, 0, labels * n * sizeof(real));
    for (long run = 0, first = 0, last = 0; run < t->runs && t->w.g.edges; run++, first = last) {
        while (run && chunk_start(t, first + 1) <= run_end(t, run - 1)) last = ++first;
        while (chunk_start(t, last + 1) < run_end(t, run)) last++;
        job part = {.chunks = last - first + 1};
        rows sums = {one->sums.data + (first + run) * one->sums.step, one->sums.step};
        rows biases = {sums.data + height * down, sums.step};
        if (one->d_matrix.data) add_chunks(&part, one->d_matrix.data + label_of(t, run) * size, sums, height, size / height, down);
        if (one->d_bias.data) add_chunks(&part, one->d_bias.data + label_of(t, run) * n, biases, 1, n, 0);
    }
}

/* The slots are each term's x, matrix and any bias, and then the sums. Going backward, the sums'
   gradients stand in their place, and those of the terms follow. */
static int run_terms(const graph *g, const rows *slot, int is_backward) {
    const shape *shapes = (const shape *)g->i;
    long count = 0, weights = 0, work = 0, chunks = 1;
    for (; shapes[count].components; count++) {
        weights += shapes[count].inputs * shapes[count].outputs;
        work += shapes[count].inputs * shapes[count].outputs * shapes[count].components * g->edges;
    }
    /* Going backward each chunk has sums of its own, which only enough rows pay for. */
    long most = least(8 + (1 << 21) / weights, g->edges / (is_backward ? 3 * TILE : TILE / 2));
    while (work / chunks > 1 << 19 && (chunks == 1 ? g->edges > 1 : chunks <= most)) chunks *= 2;
    term terms[count];
    task t = {{*g, 0, 0, chunks}, terms, count, g->senders, g->j, (const long *)g->by_i, (const long *)g->by_j};
    for (long n = 0; n < count; n++) {
        terms[n] = (term){shapes[n], slot[0], slot[1], slot[1 + shapes[n].has_bias]};
        slot += 2 + shapes[n].has_bias;
    }
    for (long n = 0; n < count; n++) terms[n].y = shapes[n].continues ? slot[-1] : *slot++;
    int ok = 1;
    for (term *one = terms; one < terms + count; one++) {
        if (is_backward) one->d_x = *slot++, one->d_matrix = *slot++;
        if (is_backward && one->s.has_bias) one->d_bias = *slot++;
        if (!is_backward || one->d_x.data) ok &= pack_runs(&t, one, is_backward);
        long width = sums_height(one->s) * sums_down(one->s) + PANELS(one->s.outputs);
        if (one->d_matrix.data || one->d_bias.data) ok &= reserve(&one->sums, chunks + t.runs - 1, width, 0);
    }
    if (ok) run(&t.w, is_backward ? backward_chunk : forward_chunk);
    for (term *one = terms; one < terms + count; one++) {
        if (ok && !t.w.fault && one->sums.data) add_up_runs(&t, one);
        free(one->packed.data), free(one->sums.data);
    }
    return ok ? t.w.fault : 2;
}

int forward(const graph *g, const rows *slot) { return run_terms(g, slot, 0); }
int backward(const graph *g, const rows *slot) { return run_terms(g, slot, 1); }
