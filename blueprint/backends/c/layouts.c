/* Transposes each of a batch of matrices, as from channels first to channels last. It takes each
   matrix for a node, its rows for senders and its columns for edges. The slots are x and y. */

#define SIDE 256L /* a block of both stays in the cache */
#define BLOCKS(n) (((n) + SIDE - 1) / SIDE)

static void some_blocks(job *w, long chunk) {
    long m = w->g.senders, n = w->g.edges, count = w->g.nodes * BLOCKS(m) * BLOCKS(n);
    for (long k = count * chunk / w->chunks; k < count * (chunk + 1) / w->chunks; k++) {
        long start = k / (BLOCKS(m) * BLOCKS(n)) * m * n;
        long row = k / BLOCKS(n) % BLOCKS(m) * SIDE, column = k % BLOCKS(n) * SIDE;
        const real *from = w->slot[0].data + start + row * n + column;
        real *to = w->slot[1].data + start + column * m + row;
        transpose(to, m, from, n, least(SIDE, n - column), least(SIDE, m - row));
    }
}

int forward(const graph *g, rows *given) {
    job w = {*g, given, 0, least(256, 1 + g->nodes * g->senders * g->edges / 32768)};
    run(&w, some_blocks);
    return 0;
}
