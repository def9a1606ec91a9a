/* A convolution in a basis where it needs fewer multiplications. The source after this one gives
   the three changes of basis. A row is a cell, or a few cells. A sample has `nodes` rows and
   `senders` cells, each with COMPONENTS times as many numbers as channels.

   What a row reads becomes ORDER by OFFSETS by INPUTS numbers. That leaves one product for each of
   SPACES subspaces of DIMENSIONS. The gradient by the input is the same with other matrices, and
   that by the matrices uses the same transformed rows. */

#define ROUNDED(n) (((n) + 15) / 16 * 16)
#define ROW(inputs) ((ROUNDED(ORDER * OFFSETS * (inputs))) | 16) /* no power of 2, for the cache */
#define COLUMNS(n) ((n) % 32 ? ROUNDED(n) : 32) /* a matrix lies in panels of this width */
#define TILE (INPUTS * OUTPUTS < 100000 ? 48L : 96L) /* large matrices come from afar, so less often */
#define EACH_ELEMENT(h) UNROLLED(16) for (int h = 0; h < ORDER; h++)

static const long dimensions[SPACES] = {DIMENSIONS};
static const real nothing[ROUNDED(INPUTS > OUTPUTS ? INPUTS : OUTPUTS)];

INLINE void gather(real *to, const job *w, rows x, long row, long n, const real *basis);
INLINE void scatter(rows y, const job *w, real *const *from, long row, long n, const real *basis, const real *bias);
INLINE void scatter_adjoint(real *const *to, const job *w, rows y, long row, long n, const real *basis);

/* With `other`, it also adds to `sums` the gradient of (y . other) by the matrices. */
INLINE void convolve(
    job *w, long chunk, long inputs, long outputs, rows x, const real *matrices,
    const real *basis, const real *bias, rows y, const rows *other, real *sums
) {
    long tile = TILE, wide = ROW(inputs), narrow = 0, starts[ORDER];
    for (long s = 0, f = 0; s < SPACES; narrow += ROUNDED(dimensions[s++] * outputs))
        for (long a = 0; a < dimensions[s]; a++) starts[f++] = narrow + a * outputs;
    narrow |= 16; /* as in ROW */
    real *gathered = aligned_alloc(64, tile * (wide + 2 * narrow) * sizeof(real));
    if (!gathered) { w->fault = 2; return; }
    real *results = gathered + tile * wide, *seeds = results + tile * narrow;
    memset(seeds, 0, tile * narrow * sizeof(real));

    long last = w->g.edges * (chunk + 1) / w->chunks;
    for (long first = w->g.edges * chunk / w->chunks; first < last; first += tile) {
        long size = least(tile, last - first);
        real *spectrum[ORDER];
        for (long t = 0; t < size; t++) gather(gathered + t * wide, w, x, first + t, inputs, basis);
        for (long t = 0; other && t < size; t++) {
            EACH_ELEMENT(h) spectrum[h] = seeds + t * narrow + starts[h];
            scatter_adjoint(spectrum, w, *other, first + t, outputs, basis);
        }
        for (long s = 0, f = 0, at = 0; s < SPACES; f += dimensions[s++]) {
            long depth = dimensions[s] * OFFSETS * inputs, n = dimensions[s] * outputs;
            const real *part = gathered + f * OFFSETS * inputs;
            for (long c = 0, columns = COLUMNS(n); c < n; c += columns, at += depth * columns) {
                if (y.data)
                    multiply(size, least(n, columns), depth, 0, results + starts[f] + c, narrow,
                        part, wide, 1, matrices + at, columns, 1);
                if (other)
                    multiply(depth, least(n, columns), size, 1, sums + at, columns,
                        part, 1, wide, seeds + starts[f] + c, narrow, 1);
            }
        }
        for (long t = 0; y.data && t < size; t++) {
            EACH_ELEMENT(h) spectrum[h] = results + t * narrow + starts[h];
            scatter(y, w, spectrum, first + t, outputs, basis, bias);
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

/* A chunk's share of the bias's gradient. Short runs lose no digits. */
static void sum_cells(const job *w, long chunk, rows y, real *to) {
    long cells = w->g.edges / w->g.nodes * w->g.senders, last = cells * (chunk + 1) / w->chunks;
    double sums[OUTPUTS] = {0};
    for (long first = cells * chunk / w->chunks; first < last; first += 64) {
        LOCAL part[PAD(OUTPUTS)];
        CHANNELS(OUTPUTS) {
            vec sum = {0};
            for (long cell = first; cell < least(first + 64, last); cell++)
                for (long h = 0; h < COMPONENTS; h++) sum += get(y.data + cell * y.step + h * OUTPUTS, c, OUTPUTS);
            *(vec *)(part + c) = sum;
        }
        for (long c = 0; c < OUTPUTS; c++) sums[c] += part[c];
    }
    for (long c = 0; c < OUTPUTS; c++) to[c] = sums[c];
}

/* The slots are y's gradient, the adjoint's matrices, the basis, x, and the gradients by x, by
   those matrices and by the bias. Then come each chunk's sums for the last two. */
static void some_gradients(job *w, long chunk) {
    const rows *slot = w->slot;
    real *sums = slot[7].data + chunk * slot[7].step;
    if (slot[6].data) sum_cells(w, chunk, slot[0], slot[8].data + chunk * OUTPUTS);
    if (slot[5].data) memset(sums, 0, slot[7].step * sizeof(real));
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
    rows slot[9] = {0};
    long numbers = 0;
    memcpy(slot, given, 7 * sizeof(rows));
    for (long s = 0; s < SPACES; s++)
        numbers += dimensions[s] * OFFSETS * OUTPUTS * ROUNDED(dimensions[s] * INPUTS);
    job w = plan_cells(g, slot, 16, 2048);
    if (!reserve(&slot[7], w.chunks, slot[5].data ? numbers : 0, 0) || !reserve(&slot[8], w.chunks, OUTPUTS, 0))
        w.fault = 2;
    if (!w.fault) run(&w, some_gradients);
    if (!w.fault && slot[5].data) add_chunks(&w, slot[5].data, slot[7], numbers / 16, 16, 16);
    if (!w.fault && slot[6].data) add_chunks(&w, slot[6].data, slot[8], 1, OUTPUTS, 0);
    free(slot[7].data), free(slot[8].data);
    return w.fault;
}
