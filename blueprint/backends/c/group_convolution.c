/* A convolution between regular fields of a group of ORDER elements, in its Fourier basis.

   Component h of a cell is read at each offset moved by h. That leaves a group convolution with no
   window, which the transform turns into one product for each of SPACES subspaces of DIMENSIONS.
   The gradient by the input is the same with other matrices, and that by the matrices uses the
   same transformed rows. */

#define ROUNDED(n) (((n) + 15) / 16 * 16)
#define ROW(inputs) ((ROUNDED(ORDER * OFFSETS * (inputs))) | 16) /* no power of 2, for the cache */
#define TILE(inputs) (ROW(inputs) < 2500 ? 48 : 24)
#define EACH_ELEMENT(h) UNROLLED(8) for (int h = 0; h < ORDER; h++)

static const long dimensions[SPACES] = {DIMENSIONS};
static const real nothing[ROUNDED(INPUTS > OUTPUTS ? INPUTS : OUTPUTS)];

/* to[f] = start + the sum over h of matrix[f][h] from[h], for rows of n numbers. */
INLINE void transform(
    real *const *to, const real *const *from, const real *start, long n,
    const real *matrix, long down, long across
) {
    for (long c = 0; c < n; c += LANES) {
        vec given[ORDER], sums[ORDER];
        EACH_ELEMENT(h) given[h] = get(from[h], c, n), sums[h] = start ? get(start, c, n) : (vec){0};
        EACH_ELEMENT(h) EACH_ELEMENT(f)
            sums[f] = fused(splat(matrix[f * down + h * across]), given[h], sums[f]);
        EACH_ELEMENT(f) put(to[f], c, n, sums[f]);
    }
}

/* `by_i` has a sample's cell at each offset from each cell, or -1, and `by_j` the moved offsets. */
INLINE void gather(real *to, const job *w, rows x, long row, long n, const real *basis) {
    long cell = row % w->g.nodes;
    const int *near = w->g.by_i + cell * OFFSETS;
    for (long u = 0; u < OFFSETS; u++) {
        const real *from[ORDER];
        real *places[ORDER];
        EACH_ELEMENT(h) {
            long source = near[w->g.by_j[h * OFFSETS + u]];
            from[h] = source < 0 ? nothing : x.data + (row - cell + source) * x.step + h * n;
            places[h] = to + (h * OFFSETS + u) * n;
        }
        transform(places, from, 0, n, basis, ORDER, 1);
    }
}

/* With `other`, it also adds to `sums` the gradient of (y . other) by the matrices. */
INLINE void convolve(
    job *w, long chunk, long inputs, long outputs, rows x, const real *matrices,
    const real *basis, const real *bias, rows y, const rows *other, real *sums
) {
    long tile = TILE(inputs), wide = ROW(inputs), narrow = 0, starts[ORDER];
    for (long s = 0, f = 0; s < SPACES; narrow += ROUNDED(dimensions[s++] * outputs))
        for (long a = 0; a < dimensions[s]; a++) starts[f++] = narrow + a * outputs;
    real *gathered = aligned_alloc(64, tile * (wide + 2 * narrow) * sizeof(real));
    if (!gathered) { w->fault = 2; return; }
    real *results = gathered + tile * wide, *seeds = results + tile * narrow;
    memset(seeds, 0, tile * narrow * sizeof(real));

    long last = w->g.edges * (chunk + 1) / w->chunks;
    for (long first = w->g.edges * chunk / w->chunks; first < last; first += tile) {
        long size = least(tile, last - first);
        real *own[ORDER], *spectrum[ORDER];
        for (long t = 0; t < size; t++) gather(gathered + t * wide, w, x, first + t, inputs, basis);
        for (long t = 0; other && t < size; t++) {
            EACH_ELEMENT(h) {
                own[h] = other->data + (first + t) * other->step + h * outputs;
                spectrum[h] = seeds + t * narrow + starts[h];
            }
            transform(spectrum, (const real **)own, 0, outputs, basis, ORDER, 1);
        }
        for (long s = 0, f = 0, at = 0; s < SPACES; f += dimensions[s++]) {
            long depth = dimensions[s] * OFFSETS * inputs, n = dimensions[s] * outputs;
            const real *part = gathered + f * OFFSETS * inputs;
            if (y.data)
                multiply(size, n, depth, 0, results + starts[f], narrow,
                    part, wide, 1, matrices + at, ROUNDED(n), 1);
            if (other)
                multiply(depth, n, size, 1, sums + at, ROUNDED(n),
                    part, 1, wide, seeds + starts[f], narrow, 1);
            at += depth * ROUNDED(n);
        }
        for (long t = 0; y.data && t < size; t++) {
            EACH_ELEMENT(h) {
                own[h] = y.data + (first + t) * y.step + h * outputs;
                spectrum[h] = results + t * narrow + starts[h];
            }
            transform(own, (const real **)spectrum, bias, outputs, basis, 1, ORDER);
        }
    }
    free(gathered);
}

/* The slots are x, the matrices, the basis, the bias, and y. */
static void some_cells(job *w, long chunk) {
    const rows *slot = w->slot;
    convolve(w, chunk, INPUTS, OUTPUTS, slot[0], slot[1].data, slot[2].data, slot[3].data,
        slot[4], 0, 0);
}

/* The slots are y's gradient, the adjoint's matrices, the basis, x, and the gradients by x and by
   those matrices. The last has each chunk's sums. */
static void some_gradients(job *w, long chunk) {
    const rows *slot = w->slot;
    real *sums = slot[6].data + chunk * slot[6].step;
    if (slot[5].data) memset(sums, 0, slot[6].step * sizeof(real));
    convolve(w, chunk, OUTPUTS, INPUTS, slot[0], slot[1].data, slot[2].data, 0,
        slot[4], slot[5].data ? &slot[3] : 0, sums);
}

static job plan_cells(const graph *g, rows *slot, long most, long grain) {
    long chunks = g->edges < 24 ? 1 : 2;
    while (chunks < most && g->edges / chunks > grain) chunks *= 2;
    return (job){*g, slot, g->edges, chunks, 0, g->edges};
}

int forward(const graph *g, rows *given) {
    job w = plan_cells(g, given, 256, 384);
    run(&w, some_cells);
    return w.fault;
}

int backward(const graph *g, const rows *given) {
    rows slot[7] = {0};
    long numbers = 0;
    memcpy(slot, given, 6 * sizeof(rows));
    for (long s = 0; s < SPACES; s++)
        numbers += dimensions[s] * OFFSETS * OUTPUTS * ROUNDED(dimensions[s] * INPUTS);
    job w = plan_cells(g, slot, 16, 2048);
    if (slot[5].data && !reserve(&slot[6], w.chunks, numbers, 0)) return 2;
    run(&w, some_gradients);
    if (slot[5].data) add_chunks(&w, slot[5].data, slot[6], numbers / 16, 16, 16);
    free(slot[6].data);
    return w.fault;
}
