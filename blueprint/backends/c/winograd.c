/* For convolution.c: Winograd's F(2 by 2, 3 by 3), with 16 multiplications in place of 36.

   A row is a square of 2 by 2 cells. The window has any depth, and is cut into pieces of 3 by 3,
   for each of which the square reads a patch of 4 by 4. No result depends on a cell outside its own
   window, even by rounding.

   `by_i` has the number of squares along each of three axes. Then, for each axis and each square
   along it, it has its own two places and the SIZE + 1 that it reads, in rows, or -1 for none. */

#define PIECES (SIZE / 3)
#define EACH_OF(count, k) UNROLLED(4) for (int k = 0; k < count; k++)

typedef struct { long start; const int *along[3]; } square;

INLINE square square_at(const job *w, unsigned row) {
    const int *counts = w->g.by_i;
    unsigned line = row / counts[2], plane = line / counts[1], sample = plane / counts[0];
    long places[3] = {plane % counts[0], counts[0] + line % counts[1], counts[0] + counts[1] + row % counts[2]};
    square found = {sample * w->g.senders};
    EACH_OF(3, axis) found.along[axis] = counts + 3 + places[axis] * (SIZE + 3);
    return found;
}

INLINE real *cell_at(rows x, square s, long plane, long down, long across) {
    int a = s.along[0][plane], b = s.along[1][down], c = s.along[2][across];
    return (a | b | c) < 0 ? (real *)nothing : x.data + (s.start + a + b + c) * x.step;
}

/* The three changes of basis along one axis, in place, on numbers that lie `step` apart. */

INLINE void from_patch(vec *v, int step) {
    vec a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
    v[0] = a - c, v[step] = b + c, v[2 * step] = c - b, v[3 * step] = d - b;
}

INLINE void to_pair(vec *v, int step) {
    vec a = v[0], b = v[step], c = v[2 * step], d = v[3 * step];
    v[0] = b + c + a, v[step] = b - c + d;
}

INLINE void from_pair(vec *v, int step) {
    vec a = v[0], b = v[step];
    v[step] = a + b, v[2 * step] = a - b, v[3 * step] = b;
}

INLINE void gather(real *to, const job *w, rows x, long row, long n, const real *basis) {
    square s = square_at(w, row);
    for (long u = 0; u < OFFSETS; u++) {
        long plane = 2 + u / (PIECES * PIECES), down = 2 + u / PIECES % PIECES * 3, across = 2 + u % PIECES * 3;
        const real *from[ORDER];
        EACH_ELEMENT(h) from[h] = cell_at(x, s, plane, down + h / 4, across + h % 4);
        for (long c = 0; c < n; c += LANES) {
            vec patch[ORDER];
            EACH_ELEMENT(h) patch[h] = get(from[h], c, n);
            EACH_OF(4, k) from_patch(patch + 4 * k, 1);
            EACH_OF(4, k) from_patch(patch + k, 4);
            EACH_ELEMENT(h) put(to + (h * OFFSETS + u) * n, c, n, patch[h]);
        }
    }
}

INLINE void scatter(rows y, const job *w, real *const *from, long row, long n, const real *basis, const real *bias) {
    square s = square_at(w, row);
    real *own[4];
    EACH_OF(4, k) own[k] = cell_at(y, s, 0, k / 2, k % 2);
    for (long c = 0; c < n; c += LANES) {
        vec patch[ORDER], start = bias ? get(bias, c, n) : (vec){0};
        EACH_ELEMENT(h) patch[h] = *(const vec *)(from[h] + c);
        EACH_OF(4, k) to_pair(patch + 4 * k, 1);
        EACH_OF(2, k) to_pair(patch + k, 4);
        EACH_OF(4, k) if (own[k] != nothing) put(own[k], c, n, patch[k / 2 * 4 + k % 2] + start);
    }
}

INLINE void scatter_adjoint(real *const *to, const job *w, rows y, long row, long n, const real *basis) {
    square s = square_at(w, row);
    const real *own[4];
    EACH_OF(4, k) own[k] = cell_at(y, s, 0, k / 2, k % 2);
    for (long c = 0; c < n; c += LANES) {
        vec patch[ORDER];
        EACH_OF(4, k) patch[k / 2 * 4 + k % 2] = get(own[k], c, n);
        EACH_OF(2, k) from_pair(patch + k, 4);
        EACH_OF(4, k) from_pair(patch + 4 * k, 1);
        EACH_ELEMENT(h) *(vec *)(to[h] + c) = patch[h];
    }
}
