/* Every periodic image within a radius, in time linear in the atoms and their neighbours.

   Atoms are moved into the cell, and each gets a ghost wherever it can reach into it. Ghosts are
   sorted into cubes as wide as the radius. A hash table holds only the cubes that are in use, so
   empty space costs nothing. */

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "unroll.h"

#define EACH(a) UNROLLED(3) for (int a = 0; a < 3; a++)
enum { SENDS = 1, RECEIVES = 2 };

typedef struct { double vector[3], multiples[3], dual[3]; } axis;
typedef struct { double at[3], move[3], image[3]; long cube[3], atom, roles; } ghost;
typedef struct { long count, room, *senders, *receivers; double *images; } edges;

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

static int search_sample(
    const double *points, const long *atoms, long size, const long *roles, const axis *axes,
    double r, edges *restrict found
) {
    double largest = r;
    for (long n = 0; n < size; n++)
        EACH(a) if (fabs(points[3 * atoms[n] + a]) > largest) largest = fabs(points[3 * atoms[n] + a]);
    double reach = r + 1e-12 * largest, surely = fmax(r - 1e-12 * largest, 0);
    long count = 0, mask = 1;
    for (long n = 0; n < size; n++)
        count += haunt(points + 3 * atoms[n], atoms[n], roles[atoms[n]], axes, reach, 0);
    while (mask < count) mask = 2 * mask + 1;
    ghost *listed = malloc(count * (2 * sizeof(ghost) + 6 * sizeof(double)) + (mask + 3) * sizeof(long));
    if (!listed) return 1;
    ghost *sorted = listed + count;
    double *xs = (double *)(sorted + count), *ys = xs + count, *zs = ys + count, *squares = zs + count;
    long *near = (long *)(squares + count), *close = near + count, *starts = close + count;

    for (long n = 0, g = 0; n < size; n++)
        g += haunt(points + 3 * atoms[n], atoms[n], roles[atoms[n]], axes, reach, listed + g);
    memset(starts, 0, (mask + 3) * sizeof(long));
    for (long g = 0; g < count; g++) starts[bucket(listed[g].cube, mask) + 2]++;
    for (long b = 0; b <= mask; b++) starts[b + 2] += starts[b + 1];
    for (long g = 0; g < count; g++) sorted[starts[bucket(listed[g].cube, mask) + 1]++] = listed[g];

    const long *gathered = 0; /* the cube whose surroundings are in `near` */
    long around = 0;
    for (const ghost *i = sorted; i < sorted + count; i++) {
        if (!(i->roles & RECEIVES)) continue;
        if (!gathered || memcmp(gathered, i->cube, sizeof i->cube)) {
            gathered = i->cube, around = 0;
            for (int n = 0; n < 27; n++) {
                long cube[3] = {i->cube[0] + n / 9 - 1, i->cube[1] + n / 3 % 3 - 1, i->cube[2] + n % 3 - 1};
                for (long b = bucket(cube, mask), g = starts[b]; g < starts[b + 1]; g++) {
                    const ghost *j = sorted + g;
                    long apart = cube[0] ^ j->cube[0] | cube[1] ^ j->cube[1] | cube[2] ^ j->cube[2];
                    if (apart || !(j->roles & SENDS)) continue;
                    xs[around] = j->at[0], ys[around] = j->at[1], zs[around] = j->at[2];
                    near[around++] = g;
                }
            }
        }
        double x = i->at[0], y = i->at[1], z = i->at[2];
        #pragma omp simd
        for (long n = 0; n < around; n++)
            squares[n] = (xs[n] - x) * (xs[n] - x) + (ys[n] - y) * (ys[n] - y) + (zs[n] - z) * (zs[n] - z);
        long hits = 0;
        UNROLL_BY(4)
        for (long n = 0; n < around; n++) close[hits] = n, hits += squares[n] < reach * reach;
        long e = found->count;
        for (long hit = 0; hit < hits; hit++) {
            const ghost *j = sorted + near[close[hit]];
            if (j == i || squares[close[hit]] >= surely * surely && !is_within(points, j, i, axes, r))
                continue;
            if (e < found->room) {
                found->senders[e] = j->atom, found->receivers[e] = i->atom;
                EACH(a) found->images[3 * e + a] = j->image[a] - i->image[a];
            }
            e++;
        }
        found->count = e;
    }
    free(listed);
    return 0;
}

/* Gives the number of edges, of which as many are listed as there is room for, or -1. */
long find_images(
    const double *points, const long *sample, const long *roles, const axis *axes, long size,
    long samples, double r, long room, long *senders, long *receivers, double *images
) {
    edges found = {0, room, senders, receivers, images};
    long *starts = calloc(samples + 2 + size, sizeof(long)), *atoms = starts + samples + 2;
    int failed = !starts;
    for (long n = 0; !failed && n < size; n++) starts[sample[n] + 2]++;
    for (long s = 0; !failed && s < samples; s++) starts[s + 2] += starts[s + 1];
    for (long n = 0; !failed && n < size; n++) atoms[starts[sample[n] + 1]++] = n;
    for (long s = 0; !failed && s < samples; s++)
        failed = search_sample(
            points, atoms + starts[s], starts[s + 1] - starts[s], roles, axes + 3 * s, r, &found);
    free(starts);
    return failed ? -1 : found.count;
}
