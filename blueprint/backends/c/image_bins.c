/* Every periodic image within a radius, in time linear in the atoms and their neighbours.

   Atoms are moved into the cell, and each gets a ghost wherever it can reach into it. Ghosts are
   sorted into cubes as wide as the radius. A hash table holds only the cubes that are in use, so
   empty space costs nothing. */

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "threads.h"
#include "unroll.h"

#define EACH(a) UNROLLED(3) for (int a = 0; a < 3; a++)
#define GHOSTS_IN_A_PART 256
#define ATOMS_FOR_A_THREAD 128
enum { SENDS = 1, RECEIVES = 2 };

typedef struct { double vector[3], multiples[3], dual[3]; } axis;
typedef struct { double at[3], move[3], image[3]; long cube[3], atom, roles; } ghost;

/* A sample's ghosts, sorted by the hash of their cubes. `starts` has each bucket's first. */
typedef struct { long *atoms, size, count, mask, *starts; ghost *sorted; double reach, surely; } bins;

/* Some of those ghosts, and the edges to them, as pairs of their numbers. A part's edges follow
   those of the part before, so the threads change nothing. */
typedef struct { long sample, first, last, edges, start; int *pairs; } part;

typedef struct {
    const double *points;
    const long *roles;
    const axis *axes;
    double r;
    long is_single, *senders, *receivers;
    void *images; /* floats if `is_single`, or else doubles */
    bins *samples;
    part *parts;
    volatile int failed;
} search;

static double dot(const double *a, const double *b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

static unsigned long bucket(const long *cube, unsigned long mask) {
    return (cube[0] * 0x9E3779B97F4A7C15UL + cube[1] * 0xC2B2AE3D27D4EB4FUL >> 32) + cube[2] & mask;
}

/* Counts an atom's ghosts, and lists them if there is a place for them. */
static long haunt(const double *point, long atom, long roles, const axis *axes, double reach, ghost *to) {
    double home[3], low[3], high[3], move[3];
    long count = 0;
    EACH(a) {
        double place = dot(point, axes[a].dual);
        double margin = roles & SENDS ? reach * sqrt(dot(axes[a].dual, axes[a].dual)) : 0;
        home[a] = -floor(place);
        low[a] = margin ? ceil(-margin - place) : home[a];
        high[a] = margin ? floor(1 + margin - place) : home[a];
    }
    if (!to) return (high[0] - low[0] + 1) * (high[1] - low[1] + 1) * (high[2] - low[2] + 1);
    for (long x = 0; x <= high[0] - low[0]; x++)
        for (long y = 0; y <= high[1] - low[1]; y++)
            for (long z = 0; z <= high[2] - low[2]; z++) {
                ghost *g = to + count++;
                move[0] = low[0] + x, move[1] = low[1] + y, move[2] = low[2] + z;
                g->atom = atom, g->roles = roles;
                EACH(a) {
                    g->move[a] = move[a], g->at[a] = point[a], g->image[a] = 0;
                    EACH(b) g->at[a] += move[b] * axes[b].vector[a];
                    EACH(b) g->image[a] += move[b] * axes[b].multiples[a];
                    g->cube[a] = floor(g->at[a] / reach);
                    if (move[a] != home[a]) g->roles &= SENDS;
                }
            }
    return count;
}

/* From the caller's own numbers, so that an edge and its reverse are judged alike. */
static int is_within(const double *points, const ghost *j, const ghost *i, const axis *axes, double r) {
    double offset[3];
    EACH(a) {
        double shift = 0;
        EACH(b) shift += (j->move[b] - i->move[b]) * axes[b].vector[a];
        offset[a] = points[3 * j->atom + a] - points[3 * i->atom + a] + shift;
    }
    return sqrt(dot(offset, offset)) < r;
}

static void sort_into_bins(void *given, long sample) {
    search *s = given;
    bins *own = s->samples + sample;
    const double *points = s->points;
    const long *atoms = own->atoms, *roles = s->roles;
    const axis *axes = s->axes + 3 * sample;
    double largest = s->r;
    for (long n = 0; n < own->size; n++)
        EACH(a) if (fabs(points[3 * atoms[n] + a]) > largest) largest = fabs(points[3 * atoms[n] + a]);
    double reach = own->reach = s->r + 1e-12 * largest;
    own->surely = fmax(s->r - 1e-12 * largest, 0);
    long count = 0, mask = 1;
    for (long n = 0; n < own->size; n++)
        count += haunt(points + 3 * atoms[n], atoms[n], roles[atoms[n]], axes, reach, 0);
    while (mask < count) mask = 2 * mask + 1;
    ghost *listed = count < 1L << 31 ? malloc((count + 1) * sizeof(ghost)) : 0;
    ghost *sorted = own->sorted = listed ? malloc(count * sizeof(ghost) + (mask + 3) * sizeof(long)) : 0;
    if (sorted) {
        long *starts = own->starts = memset(sorted + count, 0, (mask + 3) * sizeof(long));
        for (long n = 0, g = 0; n < own->size; n++)
            g += haunt(points + 3 * atoms[n], atoms[n], roles[atoms[n]], axes, reach, listed + g);
        for (long g = 0; g < count; g++) starts[bucket(listed[g].cube, mask) + 2]++;
        for (long b = 0; b <= mask; b++) starts[b + 2] += starts[b + 1];
        for (long g = 0; g < count; g++) sorted[starts[bucket(listed[g].cube, mask) + 1]++] = listed[g];
        own->count = count, own->mask = mask;
    } else s->failed = 1;
    free(listed);
}

/* The senders in the 27 cubes around one, side by side. `close` lists those within reach. */
typedef struct { long count, room, *near, *close; double *xs, *ys, *zs, *squares; } surroundings;

static int gather(surroundings *around, const bins *own, const long *middle) {
    long cubes[27][3], buckets[27], most = 1;
    for (int n = 0; n < 27; n++) {
        cubes[n][0] = middle[0] + n / 9 - 1, cubes[n][1] = middle[1] + n / 3 % 3 - 1, cubes[n][2] = middle[2] + n % 3 - 1;
        buckets[n] = bucket(cubes[n], own->mask);
        most += own->starts[buckets[n] + 1] - own->starts[buckets[n]];
    }
    if (most > around->room) {
        long room = 2 * most;
        free(around->xs);
        double *xs = around->xs = malloc(6 * room * sizeof(double));
        if (!xs) return 0;
        long *near = (long *)(xs + 4 * room);
        *around = (surroundings){0, room, near, near + room, xs, xs + room, xs + 2 * room, xs + 3 * room};
    }
    long count = 0;
    for (int n = 0; n < 27; n++)
        for (long *cube = cubes[n], g = own->starts[buckets[n]], end = own->starts[buckets[n] + 1]; g < end; g++) {
            const ghost *j = own->sorted + g;
            long apart = cube[0] ^ j->cube[0] | cube[1] ^ j->cube[1] | cube[2] ^ j->cube[2];
            if (apart || !(j->roles & SENDS)) continue;
            around->xs[count] = j->at[0], around->ys[count] = j->at[1], around->zs[count] = j->at[2];
            around->near[count++] = g;
        }
    around->count = count;
    return 1;
}

static long count_close(surroundings around, const ghost *i, double reach) {
    double x = i->at[0], y = i->at[1], z = i->at[2], *xs = around.xs, *ys = around.ys, *zs = around.zs;
    #pragma omp simd
    for (long n = 0; n < around.count; n++)
        around.squares[n] = (xs[n] - x) * (xs[n] - x) + (ys[n] - y) * (ys[n] - y) + (zs[n] - z) * (zs[n] - z);
    long hits = 0;
    UNROLL_BY(4)
    for (long n = 0; n < around.count; n++) around.close[hits] = n, hits += around.squares[n] < reach * reach;
    return hits;
}

static void find_pairs(void *given, long number) {
    search *s = given;
    part own = s->parts[number];
    const bins sample = s->samples[own.sample];
    const ghost *sorted = sample.sorted;
    const long *gathered = 0; /* the cube that `around` surrounds */
    surroundings around = {0};
    long room = 0;
    for (const ghost *i = sorted + own.first; i < sorted + own.last && !s->failed; i++) {
        if (!(i->roles & RECEIVES)) continue;
        if (!gathered || memcmp(gathered, i->cube, sizeof i->cube))
            if (!gather(&around, &sample, gathered = i->cube)) { s->failed = 1; break; }
        long hits = count_close(around, i, sample.reach);
        if (own.edges + hits > room) {
            room = 2 * (own.edges + hits) + 16 * (own.last - own.first);
            int *pairs = realloc(own.pairs, 2 * room * sizeof(int));
            if (!pairs) { s->failed = 1; break; }
            own.pairs = pairs;
        }
        for (long hit = 0; hit < hits; hit++) {
            const ghost *j = sorted + around.near[around.close[hit]];
            int is_sure = around.squares[around.close[hit]] < sample.surely * sample.surely;
            if (j == i || !(is_sure || is_within(s->points, j, i, s->axes + 3 * own.sample, s->r))) continue;
            own.pairs[2 * own.edges] = j - sorted, own.pairs[2 * own.edges++ + 1] = i - sorted;
        }
    }
    free(around.xs);
    s->parts[number] = own;
}

static void list_edges(void *given, long number) {
    const search s = *(search *)given;
    part own = s.parts[number];
    const ghost *sorted = s.samples[own.sample].sorted;
    for (long n = 0, e = own.start; n < own.edges; n++, e++) {
        const ghost *j = sorted + own.pairs[2 * n], *i = sorted + own.pairs[2 * n + 1];
        s.senders[e] = j->atom, s.receivers[e] = i->atom;
        if (s.is_single) EACH(a) ((float *)s.images)[3 * e + a] = j->image[a] - i->image[a];
        else EACH(a) ((double *)s.images)[3 * e + a] = j->image[a] - i->image[a];
    }
}

/* Gives the number of edges, which are listed if there is room for all, or -1. */
static long search_bins(search *s, long samples, long room, long threads) {
    long parts = 0, edges = 0;
    for (long n = 0; n < samples; n++) parts += (s->samples[n].count + GHOSTS_IN_A_PART - 1) / GHOSTS_IN_A_PART;
    part *next = s->parts = calloc(parts + 1, sizeof(part));
    if (!next) return -1;
    for (long n = 0; n < samples; n++)
        for (long first = 0, count = s->samples[n].count; first < count; first += GHOSTS_IN_A_PART)
            *next++ = (part){n, first, first + GHOSTS_IN_A_PART < count ? first + GHOSTS_IN_A_PART : count};
    share_out(find_pairs, s, parts, threads);
    for (long n = 0; n < parts; n++) s->parts[n].start = edges, edges += s->parts[n].edges;
    if (!s->failed && edges <= room) share_out(list_edges, s, parts, threads);
    for (long n = 0; n < parts; n++) free(s->parts[n].pairs);
    free(s->parts);
    return s->failed ? -1 : edges;
}

long find_images(
    const double *points, const long *sample, const long *roles, const axis *axes, long size,
    long samples, double r, long threads, long is_single, long room, long *senders, long *receivers,
    void *images
) {
    bins *all = calloc(1, samples * sizeof(bins) + (size + 1) * sizeof(long));
    if (!all) return -1;
    long *atoms = (long *)(all + samples);
    for (long n = 0; n < size; n++) all[sample[n]].size++;
    for (long n = 0; n < samples; n++) all[n].atoms = atoms, atoms += all[n].size, all[n].size = 0;
    for (long n = 0; n < size; n++) all[sample[n]].atoms[all[sample[n]].size++] = n;
    search s = {points, roles, axes, r, is_single, senders, receivers, images, all};
    if (threads > 1 + size / ATOMS_FOR_A_THREAD) threads = 1 + size / ATOMS_FOR_A_THREAD;
    share_out(sort_into_bins, &s, samples, threads);
    long edges = s.failed ? -1 : search_bins(&s, samples, room, threads);
    for (long n = 0; n < samples; n++) free(all[n].sorted);
    free(all);
    return edges;
}
