/* Threads are torch's. A library links no OpenMP runtime, since a second one in the process would
   fight torch's for the cores, or abort. Until `use_threads` is called, it runs on one thread. */

typedef int torch_pool(long begin, long end, long grain, void work(long, long, void *), void *data);
typedef void openmp_pool(void work(void *), void *data, unsigned threads, unsigned flags);
typedef struct { __attribute__((aligned(128))) long next; long end; } share;
typedef struct { void (*task)(void *, long); void *context; share *shares; long threads, arrived; } queue;

static torch_pool *in_torch;
static openmp_pool *in_openmp;

void use_threads(torch_pool *own, openmp_pool *beneath) { in_torch = own, in_openmp = beneath; }

/* A thread starts with its own share of the tasks, whose rows torch's last operation is likely to
   have left in its cache. Tasks differ in size, so it then helps with the others. */
static void drain(queue *q, long thread) {
    for (long k = 0; k < q->threads; k++) {
        share *own = q->shares + (thread + k) % q->threads;
        for (long n; (n = __atomic_fetch_add(&own->next, 1, __ATOMIC_RELAXED)) < own->end;)
            q->task(q->context, n);
    }
}

static void drain_in_torch(long begin, long end, void *q) { drain(q, begin); }
static void drain_in_openmp(void *q) { drain(q, __atomic_fetch_add(&((queue *)q)->arrived, 1, __ATOMIC_RELAXED)); }

/* Calls task(context, n) for each n below `count`, in any order. */
static void share_out(void task(void *, long), void *context, long count, long threads) {
    long helpers = count < 2 ? 1 : threads < count ? threads : count;
    share shares[helpers];
    for (long k = 0; k < helpers; k++) shares[k] = (share){count * k / helpers, count * (k + 1) / helpers};
    queue q = {task, context, shares, helpers, 0};
    if (helpers > 1 && in_torch) in_torch(0, helpers, 1, drain_in_torch, &q);
    else if (helpers > 1 && in_openmp) in_openmp(drain_in_openmp, &q, threads, 0);
    drain(&q, 0); /* all of it, if there is no pool or the pool refused */
}
