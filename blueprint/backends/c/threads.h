/* Threads are torch's. A library links no OpenMP runtime, since a second one in the process would
   fight torch's for the cores, or abort. Until `use_threads` is called, it runs on one thread. */

typedef int torch_pool(long begin, long end, long grain, void work(long, long, void *), void *data);
typedef void openmp_pool(void work(void *), void *data, unsigned threads, unsigned flags);
typedef struct { void (*task)(void *, long); void *context; long count, next; } queue;

static torch_pool *in_torch;
static openmp_pool *in_openmp;

void use_threads(torch_pool *own, openmp_pool *beneath) { in_torch = own, in_openmp = beneath; }

/* Tasks differ in size, so each thread takes the next one that is left. */
static void drain(void *given) {
    queue *q = given;
    for (long n; (n = __atomic_fetch_add(&q->next, 1, __ATOMIC_RELAXED)) < q->count;)
        q->task(q->context, n);
}

static void drain_in_torch(long begin, long end, void *given) { drain(given); }

/* Calls task(context, n) for each n below `count`, in any order. */
static void share_out(void task(void *, long), void *context, long count, long threads) {
    queue q = {task, context, count, 0};
    int is_shared = count > 1 && threads > 1;
    if (is_shared && in_torch) in_torch(0, threads, 1, drain_in_torch, &q);
    else if (is_shared && in_openmp) in_openmp(drain, &q, threads, 0);
    drain(&q); /* all of it, if there is no pool or the pool refused */
}
