/* A small sweep that uses what a compiler could get wrong: partly filled vectors, shuffles, products,
   the functions, NaN, and rounding in the order that is written. */

enum { COUNT = 19 };

static void try_each(job *w, long chunk) {
    const real *x = w->slot[0].data;
    real (*y)[COUNT] = (void *)w->slot[1].data;
    LOCAL matrix[PANELS(COUNT)] = {0}, product[PANELS(COUNT)], total[PAD(1)];
    CHANNELS(COUNT) {
        vec a = get(x, c, COUNT);
        put(y[0], c, COUNT, v_exp(a));
        put(y[1], c, COUNT, v_sin(a));
        put(y[2], c, COUNT, v_rint(a));
        put(y[3], c, COUNT, v_sqrt(v_abs(a)));
        put(y[4], c, COUNT, truth(v_sqrt(a) != v_sqrt(a)));
    }
    pack(matrix, x, 1, COUNT, 0);
    multiply(1, COUNT, 1, 0, product, 0, x, 1, 1, matrix, PANEL, 1);
    memcpy(y[5], product, sizeof y[5]);
    reduce(total, x, 1, COUNT, 1);
    y[6][0] = total[0];
}

void probe(real *x, real *y) {
    rows slot[] = {{x, COUNT}, {y, COUNT}};
    job w = {.g.threads = 1, .slot = slot, .chunks = 1};
    run(&w, try_each);
}
