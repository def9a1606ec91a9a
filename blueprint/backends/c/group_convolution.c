/* For convolution.c: the Fourier basis of a group of ORDER elements, between its regular fields.

   Component h of a cell is read at each offset moved by h. That leaves a group convolution with no
   window, which the transform makes block diagonal. */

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

INLINE void scatter(rows y, const job *w, real *const *from, long row, long n, const real *basis, const real *bias) {
    real *own[ORDER];
    EACH_ELEMENT(h) own[h] = y.data + row * y.step + h * n;
    transform(own, (const real **)from, bias, n, basis, 1, ORDER);
}

INLINE void scatter_adjoint(real *const *to, const job *w, rows y, long row, long n, const real *basis) {
    const real *own[ORDER];
    EACH_ELEMENT(h) own[h] = y.data + row * y.step + h * n;
    transform(to, own, 0, n, basis, ORDER, 1);
}
