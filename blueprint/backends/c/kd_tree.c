/* Neighbours by distance, from a k-d tree for each sample. DIMENSION is defined above.

   The caller owns all memory. Points come sorted by sample, and planting reorders them within
   each, so that a branch of a tree is a range of points, split at its middle. */
#include <math.h>
#include <stdint.h>
#include <stdlib.h>

#include "threads.h"

enum { LEAF = 24, SHORT_ROW = 128, ROWS_IN_A_TASK = 256, TASKS_IN_A_LANE = 16 };

typedef struct { double x[DIMENSION]; } Point;
typedef struct { Point low, high; } Box;
typedef struct { Point *points; int64_t *nodes; Box *boxes; } Forest;

/* Middles lie at least LEAF / 2 apart, so each has a place of its own for its halves' boxes.
   The caller makes room for one pair in every 12 points. */
static Box *halves(Forest f, int64_t middle) { return f.boxes + 2 * (middle / (LEAF / 2)); }

static double square_between(const Point *a, const Point *b) {
    double sum = 0;
    for (int d = 0; d < DIMENSION; d++) sum += (a->x[d] - b->x[d]) * (a->x[d] - b->x[d]);
    return sum;
}

/* Rounded as any distance is, so never more than that of a point in the box. */
static double square_to_box(const Point *a, const Box *box) {
    Point nearest;
    for (int d = 0; d < DIMENSION; d++) {
        double raised = a->x[d] > box->low.x[d] ? a->x[d] : box->low.x[d];
        nearest.x[d] = raised < box->high.x[d] ? raised : box->high.x[d];
    }
    return square_between(a, &nearest);
}

static void select_middle(Forest f, int64_t first, int64_t last, int64_t middle, int axis) {
    while (first < last) {
        double pivot = f.points[middle].x[axis];
        int64_t a = first, b = last;
        while (a <= b) {
            while (f.points[a].x[axis] < pivot) a++;
            while (f.points[b].x[axis] > pivot) b--;
            if (a > b) break;
            Point point = f.points[a];
            int64_t node = f.nodes[a];
            f.points[a] = f.points[b], f.nodes[a++] = f.nodes[b];
            f.points[b] = point, f.nodes[b--] = node;
        }
        if (b < middle) first = a;
        if (middle < a) last = b;
    }
}

static Box plant(Forest f, int64_t start, int64_t stop) {
    Box box = {f.points[start], f.points[start]};
    for (int64_t n = start + 1; n < stop; n++)
        for (int d = 0; d < DIMENSION; d++) {
            double x = f.points[n].x[d];
            box.low.x[d] = x < box.low.x[d] ? x : box.low.x[d];
            box.high.x[d] = x > box.high.x[d] ? x : box.high.x[d];
        }
    if (stop - start <= LEAF) return box;
    int axis = 0;
    for (int d = 1; d < DIMENSION; d++)
        if (box.high.x[d] - box.low.x[d] > box.high.x[axis] - box.low.x[axis]) axis = d;
    int64_t middle = (start + stop) / 2;
    select_middle(f, start, stop - 1, middle, axis);
    halves(f, middle)[0] = plant(f, start, middle);
    halves(f, middle)[1] = plant(f, middle, stop);
    return box;
}

/* `heap` holds the k smallest squared distances so far, the largest of them first. */
static void find_nearest(Forest f, int64_t start, int64_t stop, int64_t i, double *heap, int64_t k) {
    if (stop - start > LEAF) {
        int64_t middle = (start + stop) / 2, ends[3] = {start, middle, stop};
        const Box *box = halves(f, middle);
        double gap[2] = {square_to_box(f.points + i, box), square_to_box(f.points + i, box + 1)};
        for (int turn = 0, half = gap[1] < gap[0]; turn < 2; turn++, half = !half)
            if (gap[half] < heap[0]) find_nearest(f, ends[half], ends[half + 1], i, heap, k);
        return;
    }
    for (int64_t j = start; j < stop; j++) {
        double square = square_between(f.points + i, f.points + j);
        if (square >= heap[0] || j == i) continue;
        int64_t hole = 0;
        for (int64_t child = 1; child < k; hole = child, child = 2 * child + 1) {
            child += child + 1 < k && heap[child + 1] > heap[child];
            if (heap[child] <= square) break;
            heap[hole] = heap[child];
        }
        heap[hole] = square;
    }
}

/* How many others lie within the squared distance `limit`. Lists them in `row`, if given. */
static int64_t find_within(
    Forest f, int64_t start, int64_t stop, int64_t i, double limit, int64_t *row
) {
    const Point here = f.points[i];
    int64_t found = 0;
    if (stop - start > LEAF) {
        int64_t middle = (start + stop) / 2;
        if (square_to_box(&here, halves(f, middle)) <= limit)
            found = find_within(f, start, middle, i, limit, row);
        if (square_to_box(&here, halves(f, middle) + 1) <= limit)
            found += find_within(f, middle, stop, i, limit, row ? row + found : row);
        return found;
    }
    int64_t listed[LEAF];
    for (int64_t j = start; j < stop; j++) {
        listed[found] = f.nodes[j];
        found += (square_between(&here, f.points + j) <= limit) & (j != i);
    }
    for (int64_t n = 0; row && n < found; n++) row[n] = listed[n];
    return found;
}

/* The largest number whose rounded square root is at most `reach`. */
static double square_limit(double reach) {
    double limit = reach * reach;
    while (sqrt(limit) > reach) limit = nextafter(limit, 0);
    while (limit < INFINITY && sqrt(nextafter(limit, INFINITY)) <= reach)
        limit = nextafter(limit, INFINITY);
    return limit;
}

static int compare_nodes(const void *a, const void *b) {
    return *(const int64_t *)a < *(const int64_t *)b ? -1 : 1;
}

static void sort_row(int64_t *row, int64_t length) {
    if (length > SHORT_ROW) {
        qsort(row, length, sizeof *row, compare_nodes);
        return;
    }
    /* Counting smaller entries has no branch to mispredict. */
    int64_t copy[SHORT_ROW];
    for (int64_t n = 0; n < length; n++) copy[n] = row[n];
    for (int64_t n = 0; n < length; n++) {
        int64_t rank = 0;
        for (int64_t m = 0; m < length; m++) rank += copy[m] < copy[n];
        row[rank] = copy[n];
    }
}

typedef struct {
    Forest f;
    const int64_t *sample, *starts;
    double *limits;
    int64_t rows, lanes;
} Search;
typedef struct { Search s; int64_t *degrees, samples, k; double *heaps, r, tie; } Counting;
typedef struct { Search s; const int64_t *offsets; int64_t *senders, *receivers; } Listing;

static void plant_some(void *given, long task) {
    const Counting c = *(Counting *)given;
    const int64_t *starts = c.s.starts, tasks = c.s.lanes * TASKS_IN_A_LANE;
    for (int64_t s = c.samples * task / tasks; s < c.samples * (task + 1) / tasks; s++)
        if (starts[s + 1] - starts[s] > LEAF) plant(c.s.f, starts[s], starts[s + 1]);
}

static void count_some(void *given, long lane) {
    const Counting c = *(Counting *)given;
    const Search s = c.s;
    const double closer_than_r = square_limit(nextafter(c.r, 0));
    for (int64_t i = s.rows * lane / s.lanes; i < s.rows * (lane + 1) / s.lanes; i++) {
        int64_t start = s.starts[s.sample[i]], stop = s.starts[s.sample[i] + 1];
        s.limits[i] = closer_than_r;
        if (0 < c.k && c.k < stop - start) {
            double *heap = c.heaps + lane * c.k;
            for (int64_t n = 0; n < c.k; n++) heap[n] = INFINITY;
            find_nearest(s.f, start, stop, i, heap, c.k);
            s.limits[i] = square_limit(sqrt(heap[0]) * c.tie);
        }
        c.degrees[s.f.nodes[i]] = find_within(s.f, start, stop, i, s.limits[i], NULL);
    }
}

static void list_some(void *given, long task) {
    const Listing l = *(Listing *)given;
    const Search s = l.s;
    for (int64_t i = task * ROWS_IN_A_TASK; i < (task + 1) * ROWS_IN_A_TASK && i < s.rows; i++) {
        int64_t start = s.starts[s.sample[i]], stop = s.starts[s.sample[i] + 1];
        int64_t node = s.f.nodes[i], first = l.offsets[node];
        int64_t degree = find_within(s.f, start, stop, i, s.limits[i], l.senders + first);
        sort_row(l.senders + first, degree);
        for (int64_t n = 0; n < degree; n++) l.receivers[first + n] = node;
    }
}

/* Plants the trees, and gives each point its squared reach and each node its degree.
   `heaps` has k places for each of the `lanes` that run side by side. */
void count_neighbors(
    Point *points, int64_t *nodes, Box *boxes, const int64_t *sample, const int64_t *starts,
    double *limits, int64_t *degrees, double *heaps,
    int64_t rows, int64_t samples, int64_t k, int64_t lanes, double r, double tie
) {
    Search s = {{points, nodes, boxes}, sample, starts, limits, rows, lanes};
    Counting c = {s, degrees, samples, k, heaps, r, tie};
    share_out(plant_some, &c, lanes * TASKS_IN_A_LANE, lanes);
    share_out(count_some, &c, lanes, lanes);
}

/* Node n's edges go from `offsets[n]` on, ordered by sender. */
void list_neighbors(
    Point *points, int64_t *nodes, Box *boxes, const int64_t *sample, const int64_t *starts,
    double *limits, const int64_t *offsets, int64_t *senders, int64_t *receivers,
    int64_t rows, int64_t lanes
) {
    Search s = {{points, nodes, boxes}, sample, starts, limits, rows, lanes};
    share_out(list_some, &(Listing){s, offsets, senders, receivers}, rows / ROWS_IN_A_TASK + 1, lanes);
}
