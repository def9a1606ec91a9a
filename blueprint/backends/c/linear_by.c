/* A product with the matrix that each row's label chooses. C takes each label for a node, and its
   rows for that node's edges. The last slot holds a `shape`, so one library serves all sizes. */

#define TILE 48L

/* A label's matrix is [outputs][inputs], or if `is_turned`, [inputs][outputs]. */
typedef struct { long components, inputs, outputs, is_turned; } shape;
typedef struct { job w; shape s; rows x, y; real *matrices; } product;

/* Copies rows to a tile, or back. Each component counts as a row, in the order of the labels. */
static void move(const product *p, real *tile, rows of, long width, long first, long size, int back) {
    const int *number = p->w.g.by_i + p->w.g.nodes + 2 + p->w.g.edges + AHEAD + first / p->s.components;
    for (long component = first % p->s.components; size--; tile += PANELS(width)) {
        real *row = of.data + *number * of.step + component * width;
        real *to = back ? row : tile, *from = back ? tile : row;
        long c = 0;
        for (; c + LANES <= width; c += LANES) *(vec *)(to + c) = *(vec *)(from + c);
        if (c < width) memcpy(to + c, from + c, (width - c) * sizeof(real));
        if (++component == p->s.components) component = 0, number++;
    }
}

static void some_rows(job *w, long chunk) {
    const product *p = (const product *)w;
    long depth = p->s.inputs, n = p->s.outputs, count = w->g.edges * p->s.components;
    long first = count * chunk / w->chunks, last = count * (chunk + 1) / w->chunks;
    rows room;
    if (!reserve(&room, 1, (depth + TILE) * PANELS(n) + TILE * PANELS(depth), 1)) {
        w->fault = 2;
        return;
    }
    real *matrix = room.data, *y = matrix + depth * PANELS(n), *x = y + TILE * PANELS(n);
    for (long label = 0; first < last; label++) {
        long end = least(w->g.by_i[label + 1] * p->s.components, last);
        const real *own = p->matrices + label * depth * n;
        if (first < end) pack(matrix, own, depth, n, p->s.is_turned ? n : 1, p->s.is_turned ? 1 : depth);
        for (long size; first < end; first += size) {
            move(p, x, p->x, depth, first, size = least(TILE, end - first), 0);
            multiply(size, n, depth, 0, y, PANELS(n), x, PANELS(depth), 1, matrix, PANEL, depth);
            move(p, y, p->y, n, first, size, 1);
        }
    }
    free(room.data);
}

/* Some rows of one label's matrix, as the sum of y x' over that label's rows. Sums of a few tiles
   are added up in double. How the rows are shared out changes no bit. */
static void some_of_a_matrix(job *w, long chunk) {
    const product *p = (const product *)w;
    long parts = w->chunks / w->g.nodes, label = chunk / parts, m = p->s.outputs, n = p->s.inputs;
    long top = m * (chunk % parts) / parts, height = m * (chunk % parts + 1) / parts - top;
    long first = w->g.by_i[label] * p->s.components, end = w->g.by_i[label + 1] * p->s.components;
    real *to = p->matrices + (label * m + top) * n;
    if (first == end) {
        memset(to, 0, height * n * sizeof(real));
        return;
    }
    rows room;
    double *totals = calloc(height * n + 1, sizeof(double));
    if (reserve(&room, 1, (height + TILE) * PANELS(n) + TILE * PANELS(m), 1) && totals) {
        real *sums = room.data, *x = sums + height * PANELS(n), *y = x + TILE * PANELS(n);
        while (first < end) {
            for (long tiles = 0, size; tiles < 16 && first < end; tiles++, first += size) {
                move(p, x, p->x, n, first, size = least(TILE, end - first), 0);
                move(p, y, p->y, m, first, size, 0);
                multiply(height, n, size, tiles > 0, sums, PANELS(n), y + top, 1, PANELS(m), x, PANELS(n), 1);
            }
            for (long r = 0; r < height; r++)
                _Pragma("omp simd") for (long c = 0; c < n; c++) totals[r * n + c] += sums[r * PANELS(n) + c];
        }
        _Pragma("omp simd") for (long k = 0; k < height * n; k++) to[k] = totals[k];
    } else w->fault = 2;
    free(room.data), free(totals);
}

static int run_product(const graph *g, shape s, rows x, real *matrices, rows y, int for_matrices) {
    long work = g->edges * s.components * s.inputs * s.outputs, threads = least(g->threads, 1 + work / (1 << 20));
    long parts = least(s.outputs, (threads + g->nodes - 1) / g->nodes);
    product p = {{*g, 0, 0, for_matrices ? g->nodes * parts : threads}, s, x, y, matrices};
    p.w.g.threads = threads;
    run(&p.w, for_matrices ? some_of_a_matrix : some_rows);
    return p.w.fault;
}

/* The slots are x, the matrices and y. */
int forward(const graph *g, const rows *slot) {
    return run_product(g, *(shape *)slot[3].data, slot[0], slot[1].data, slot[2], 0);
}

/* The slots are x, the matrices, y's gradient, and then theirs. */
int backward(const graph *g, const rows *slot) {
    shape s = *(shape *)slot[5].data, back = {s.components, s.outputs, s.inputs, !s.is_turned};
    int fault = slot[3].data ? run_product(g, back, slot[2], slot[1].data, slot[3], 0) : 0;
    if (fault || !slot[4].data) return fault;
    if (s.is_turned) return run_product(g, back, slot[2], slot[4].data, slot[0], 1);
    return run_product(g, s, slot[0], slot[4].data, slot[2], 1);
}
