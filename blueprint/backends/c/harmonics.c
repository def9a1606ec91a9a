/* Either half of the spherical harmonic transform: along the meridians, or along the rows.

   `forward` takes terms, as [node][term][order][channel], to samples, as [node][sample][order][channel].
   `backward` is its transpose. Order m has no terms below m. Each term is even or odd under one mirror
   of the samples, or under each of two, which sorts the terms into 2 or 4 `classes`. So only one sample of
   each orbit is `kept`, and a half or a quarter of the products remains. */

typedef struct { long terms, samples, orders, width, classes, kept, per_class; } stage;

/* `table` is [order][class][kept][per_class]. `orbits` is [kept][class], with -1 for a repeat. */
typedef struct { job w; stage s; const real *table; const long *orbits; real *terms, *samples; } task;

/* From each class's part to the samples of an orbit. It is its own transpose. */
INLINE void butterfly(vec *v, int classes) {
    UNROLLED(2) for (int span = 1; span < classes; span *= 2)
        UNROLLED(4) for (int k = 0; k < classes; k++)
            if (!(k & span)) {
                vec a = v[k], b = v[k + span];
                v[k] = a + b, v[k + span] = a - b;
            }
}

/* Between `n` channels of the samples and `parts`, which is [kept][class][PANEL]. */
INLINE void fold(const task *t, int classes, int goes_back, real *parts, real *samples, long n) {
    long step = t->s.orders * t->s.width;
    for (long k = 0; k < t->s.kept; k++, parts += classes * PANEL) {
        const long *orbit = t->orbits + k * classes;
        for (long c = 0; c < n; c += LANES) {
            vec v[4];
            UNROLLED(4) for (int q = 0; q < classes; q++)
                if (!goes_back) v[q] = *(vec *)(parts + q * PANEL + c);
                else v[q] = orbit[q] < 0 ? (vec){0} : get(samples + orbit[q] * step, c, n);
            butterfly(v, classes);
            UNROLLED(4) for (int q = 0; q < classes; q++)
                if (goes_back) *(vec *)(parts + q * PANEL + c) = v[q];
                else if (orbit[q] >= 0) put(samples + orbit[q] * step, c, n, v[q]);
        }
    }
}

/* `tile` has the terms from the order's first on, as [term][PANEL]. */
INLINE void one_panel(const task *t, int goes_back, long node, long order, long first, real *tile, real *parts) {
    const stage s = t->s;
    long n = least(PANEL, s.width - first), step = s.orders * s.width, count = s.terms - order, down = s.classes * PANEL;
    real *terms = t->terms + node * s.terms * step + order * s.width + first;
    real *samples = t->samples + node * s.samples * step + order * s.width + first;
    if (!goes_back)
        for (long j = 0; j < count; j++)
            for (long c = 0; c < n; c += LANES) *(vec *)(tile + j * PANEL + c) = get(terms + (order + j) * step, c, n);
    else if (s.classes == 4) fold(t, 4, 1, parts, samples, n);
    else fold(t, 2, 1, parts, samples, n);
    for (long q = 0; q < s.classes; q++) {
        const real *matrix = t->table + (order * s.classes + q) * s.kept * s.per_class;
        long own = (count - q + s.classes - 1) / s.classes;
        if (goes_back) multiply(own, n, s.kept, 0, tile + q * PANEL, down, matrix, 1, s.per_class, parts + q * PANEL, down, 1);
        else multiply(s.kept, n, own, 0, parts + q * PANEL, down, matrix, s.per_class, 1, tile + q * PANEL, down, 1);
    }
    if (goes_back)
        for (long j = -order; j < count; j++)
            for (long c = 0; c < n; c += LANES)
                put(terms + (order + j) * step, c, n, j < 0 ? (vec){0} : *(vec *)(tile + j * PANEL + c));
    else if (s.classes == 4) fold(t, 4, 0, parts, samples, n);
    else fold(t, 2, 0, parts, samples, n);
}

INLINE void some_orders(job *w, long chunk, int goes_back) {
    const task *t = (const task *)w;
    long nodes = w->g.nodes, count = nodes * t->s.orders;
    rows tile, parts;
    if (reserve(&tile, t->s.terms + t->s.classes, PANEL, 0) & reserve(&parts, t->s.kept * t->s.classes, PANEL, 0))
        for (long k = count * chunk / w->chunks; k < count * (chunk + 1) / w->chunks; k++)
            for (long first = 0; first < t->s.width; first += PANEL)
                one_panel(t, goes_back, k % nodes, k / nodes, first, tile.data, parts.data);
    else w->fault = 2;
    free(tile.data), free(parts.data);
}

static void to_samples(job *w, long chunk) { some_orders(w, chunk, 0); }
static void to_terms(job *w, long chunk) { some_orders(w, chunk, 1); }

/* The slots are the terms, the samples and the table. The graph's tables are the stage and the orbits. */
static int transform(const graph *g, const rows *slot, void sweep(job *, long)) {
    const stage s = *(const stage *)g->i;
    long count = g->nodes * s.orders, chunks = 1 + count * s.samples * s.width / 16384;
    task t = {{*g, 0, 0, least(least(64, count), chunks)}, s, slot[2].data, g->j, slot[0].data, slot[1].data};
    run(&t.w, sweep);
    return t.w.fault;
}

int forward(const graph *g, const rows *slot) { return transform(g, slot, to_samples); }
int backward(const graph *g, const rows *slot) { return transform(g, slot, to_terms); }
