
/* A product with a matrix whose rows, of INPUTS numbers, are mostly 0. It gives WIDTH numbers. */

#define SPAN 256L
#define SPARE 4 /* so many places are written for each 64 numbers, needed or not, to save a branch */

/* A bit for each lane that is not 0. */
INLINE unsigned long nonzero_lanes(vec x) {
    mask m = x != 0;
#ifdef __SSE__
    if (SINGLE) return any(m);
#endif
    unsigned long bits = 0;
    EACH_LANE bits |= m[l] & 1UL << l;
    return bits;
}

/* The places of what is not 0 among n <= SPAN numbers. */
INLINE long nonzeros(const real *row, long n, int *places) {
    long count = 0;
    UNROLLED(4) for (long first = 0; first < n; first += 64) {
        unsigned long bits = 0;
        UNROLLED(32) for (long c = 0; c < 64; c += LANES)
            if (first + c < n) bits |= nonzero_lanes(get(row, first + c, n)) << c;
        int *to = places + count;
        count += __builtin_popcountl(bits);
        do {
            UNROLLED(4) for (int k = 0; k < SPARE; k++, bits &= bits - 1) *to++ = first + __builtin_ctzl(bits | 1UL << 63);
        } while (bits);
    }
    return count;
}

INLINE long nonzeros_from(const real *row, long from, int *places) {
    if (from + SPAN <= INPUTS) return nonzeros(row + from, SPAN, places);
    return nonzeros(row + from, INPUTS % SPAN, places);
}

static void some_rows(job *w, long chunk) {
    rows x = w->slot[0], y = w->slot[2];
    const real *matrix = w->slot[1].data;
    long last = w->g.nodes * (chunk + 1) / w->chunks;
    for (long i = w->g.nodes * chunk / w->chunks; i < last; i++) {
        const real *row = x.data + i * x.step;
        real *sum = memset(y.data + i * y.step, 0, WIDTH * sizeof(real));
        for (long from = 0; from < INPUTS; from += SPAN) {
            int places[SPAN + SPARE];
            for (long n = nonzeros_from(row, from, places), p = 0; p < n; p++) {
                long k = from + places[p];
                CHANNELS(WIDTH) add(sum, c, WIDTH, row[k] * get(matrix + k * WIDTH, c, WIDTH));
            }
        }
    }
}

/* Each chunk has rows of the matrix's gradient to itself, and sums them in double. */
static void some_columns(job *w, long chunk) {
    rows x = w->slot[0], seed = w->slot[2];
    long from = chunk * SPAN, size = least(SPAN, INPUTS - from) * WIDTH;
    double *sums = calloc(size, sizeof(double));
    if (!sums) { w->fault = 2; return; }
    for (long i = 0; i < w->g.nodes; i++) {
        const real *row = x.data + i * x.step, *pull = seed.data + i * seed.step;
        int places[SPAN + SPARE];
        fetch(row + 2 * x.step + from, SPAN);
        for (long n = nonzeros_from(row, from, places), p = 0; p < n; p++) {
            double value = row[from + places[p]], *sum = sums + places[p] * WIDTH;
            _Pragma("omp simd") for (long c = 0; c < WIDTH; c++) sum[c] += value * pull[c];
        }
    }
    for (long n = 0; n < size; n++) w->slot[4].data[from * WIDTH + n] = sums[n];
    free(sums);
}

int forward(const graph *g, rows *given) {
    job w = plan(g, given, 0, 0, 512);
    run(&w, some_rows);
    return w.fault;
}

int backward(const graph *g, rows *given) {
    job w = plan(g, given, 0, 0, 512);
    w.chunks = (INPUTS + SPAN - 1) / SPAN;
    run(&w, some_columns);
    return w.fault;
}
