"""Helper threads that share a call's work with the thread that made it.

The work is cut into chunks. Each worker has a range of its own and then takes from its neighbours',
and the caller from everyone's, so it never waits for a helper that has not started. A helper
watches only its own cache line. One call has the helpers at a time; any other runs alone. Helpers
never touch Python.
"""
from cpython.mem cimport PyMem_RawFree, PyMem_RawMalloc
from cpython.pythread cimport (PyThread_acquire_lock, PyThread_allocate_lock,
                               PyThread_release_lock, PyThread_start_new_thread,
                               PyThread_type_lock, WAIT_LOCK)
from libc.math cimport sqrt
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memset

from ..kernels.tuning cimport HANDOVER, SCRATCH_GAP, SHORTEST_SHARED, WAKING
from .system cimport (float_mode, nanoseconds, set_float_mode, shared_add, shared_read,
                      shared_replace, shared_swap, spin_pause, yield_core)


cdef enum:
    MAX_WORKERS = 256
    MAX_EMPTY_NEIGHBOURS = 2  # in a row, after which a helper stops looking for more
    KEPT_SCRATCH = 1 << 20  # bytes for each worker, between calls
    # The rest are in nanoseconds.
    MIN_LINGER = 20000
    # Where another process holds a core, helpers stall or take turns with the caller. Once that
    # has cost more than they saved, short calls run alone for many times as long as was lost.
    MAX_CREDIT = 4000000
    MAX_DEBT = 1000000
    REST_FACTOR = 20
    LONG_CALL = 4000000  # it outlasts a scheduler's time slice, so it gains in any case


cdef enum State:
    IDLE, OFFERED, WORKING, LEAVING


cdef struct Job:
    Task task
    void* context
    int workers
    unsigned int mode  # the caller's floating-point mode, so that no row depends on its thread


cdef struct Worker:
    # The first cache line has all that a helper needs to begin.
    int64_t state
    int64_t next_chunk
    int64_t end_chunk
    int64_t asleep
    Job job
    uint64_t linger  # how long it stays awake afterwards
    char own_cache_lines[64]
    PyThread_type_lock alarm
    uint64_t thread_id
    char* scratch
    Py_ssize_t scratch_bytes
    char more_cache_lines[96]


cdef struct Pool:
    int64_t reserved
    int helpers
    uint64_t linger
    uint64_t last_release
    double burst  # the work done since the last pause between calls
    double credit  # the time that helpers have saved of late
    uint64_t rest_began, rest
    char memory[(MAX_WORKERS + 2) * 256]


cdef Pool pool
cdef Worker* workers = <Worker*>(pool.memory + 128 + (-<uintptr_t>pool.memory & 127))
cdef int limit = 1


cdef extern from *:
    """
    Py_EXPORTED_SYMBOL int fastneuron_get_num_threads(void);
    Py_EXPORTED_SYMBOL void fastneuron_set_num_threads(int);
    static _Thread_local int is_alone;
    #ifdef PY_HAVE_THREAD_NATIVE_ID
    #define thread_id() PyThread_get_thread_native_id()
    #else
    #define thread_id() 0
    #endif
    """
    unsigned long thread_id() nogil
    bint is_alone


# threadpoolctl finds and calls these two by name.
cdef public int fastneuron_get_num_threads() noexcept nogil:
    return limit


cdef public void fastneuron_set_num_threads(int count) noexcept nogil:
    global limit
    limit = max(1, min(count, MAX_WORKERS))


cpdef int get_limit() noexcept:
    return limit


def set_limit(count):
    fastneuron_set_num_threads(min(count, MAX_WORKERS))


def set_alone(bint alone):
    """Keep this thread's calls from using helpers, or let them again."""
    global is_alone
    is_alone = alone


def retire_helpers():
    """Tell the helpers to end, unless a call has them. Returns the system's ids of those told."""
    cdef int i
    if shared_swap(&pool.reserved, 1):
        return []
    for i in range(1, pool.helpers + 1):
        shared_swap(&workers[i].state, LEAVING)
        wake(workers + i)
    for i in range(1, pool.helpers + 1):
        while shared_read(&workers[i].state) != IDLE:
            yield_core()
    ids = [workers[i].thread_id for i in range(1, pool.helpers + 1)]
    pool.helpers = 0
    shared_swap(&pool.reserved, 0)
    return ids


def forget_helpers():
    """Start afresh in a forked child, which has none of its parent's threads."""
    memset(&pool, 0, sizeof(pool))


cdef void wake(Worker* worker) noexcept nogil:
    if shared_read(&worker.asleep) and shared_swap(&worker.asleep, 0):
        PyThread_release_lock(worker.alarm)


cdef Py_ssize_t work(Job job, int own) noexcept nogil:
    cdef Py_ssize_t done = 0
    cdef int i, empty = 0
    cdef Worker* owner
    cdef int64_t chunk
    # Waking is slow, so it is shared out as a tree.
    for i in range(2 * own + 1, min(2 * own + 3, job.workers)):
        wake(workers + i)
    for i in range(job.workers):
        owner, empty = workers + (own + i) % job.workers, empty + 1
        while shared_read(&owner.next_chunk) < owner.end_chunk:
            chunk = shared_add(&owner.next_chunk, 1)
            if chunk < owner.end_chunk:
                job.task(job.context, chunk, own)
                done, empty = done + 1, 0
        if own and empty == MAX_EMPTY_NEIGHBOURS:
            break
    return done


cdef void serve(void* argument) noexcept nogil:
    cdef Worker* own = <Worker*>argument
    cdef uint64_t last_useful = nanoseconds(), linger = WAKING
    cdef int64_t state
    cdef int spins = 0
    own.thread_id = thread_id()
    while True:
        state = shared_read(&own.state)
        if state == LEAVING:
            shared_swap(&own.state, IDLE)
            return
        if state == OFFERED and shared_replace(&own.state, OFFERED, WORKING):
            if <unsigned int>float_mode() != own.job.mode:
                set_float_mode(own.job.mode)
            linger = own.linger
            work(own.job, own - workers)
            shared_swap(&own.state, IDLE)
            last_useful = nanoseconds()
        elif spins % 16 or nanoseconds() - last_useful < linger:
            spins = (spins + 1) % 16
            spin_pause()
        else:
            shared_swap(&own.asleep, 1)
            # If a job came meanwhile and its caller has not rung, there is no need to sleep.
            if shared_read(&own.state) == IDLE or not shared_swap(&own.asleep, 0):
                PyThread_acquire_lock(own.alarm, WAIT_LOCK)
            last_useful = nanoseconds()


cdef bint start_helper() noexcept:
    cdef Worker* worker = workers + pool.helpers + 1
    if not worker.alarm:
        worker.alarm = PyThread_allocate_lock()
        if not worker.alarm:
            return False
        PyThread_acquire_lock(worker.alarm, WAIT_LOCK)
    if <long>PyThread_start_new_thread(serve, worker) == -1:
        return False
    pool.helpers += 1
    return True


cdef int threads_worth(double duration) noexcept nogil:
    """For work of this many nanoseconds, past which one more saves less than it costs."""
    return <int>max(1, min(duration / (SHORTEST_SHARED // 2), sqrt(duration / HANDOVER),
                           <double>MAX_WORKERS))


cdef int reserve(double duration, int wanted) noexcept:
    """Return how many of the wanted threads may share work of about this many nanoseconds."""
    cdef uint64_t linger = <uint64_t>min(MIN_LINGER + duration, WAKING), now = nanoseconds()
    if wanted < 2 or is_alone or (duration < LONG_CALL and now - pool.rest_began < pool.rest):
        return 1
    # A lone short call would be over before a helper woke, but a burst of them can use one.
    if now - pool.last_release > linger:
        pool.burst = 0
    pool.burst += duration
    if pool.burst < WAKING or shared_swap(&pool.reserved, 1):
        return 1
    pool.linger = linger
    while pool.helpers + 1 < wanted and start_helper():
        pass
    if not pool.helpers:
        shared_swap(&pool.reserved, 0)
    return min(wanted, pool.helpers + 1)


cdef bint provide_scratch(Py_ssize_t size, int count) noexcept:
    """Give each of the reserved workers this many bytes, which it keeps for later calls."""
    cdef int i
    for i in range(count):
        if workers[i].scratch_bytes < size:
            PyMem_RawFree(workers[i].scratch)
            workers[i].scratch = <char*>PyMem_RawMalloc(size + SCRATCH_GAP)
            workers[i].scratch_bytes = size if workers[i].scratch else 0
            if not workers[i].scratch:
                return False
    return True


cdef char* scratch_of(int worker) noexcept nogil:
    return workers[worker].scratch + (-<uintptr_t>workers[worker].scratch & 63)


cdef void keep_account(double saved) noexcept nogil:
    pool.credit = min(pool.credit + saved, MAX_CREDIT)
    if pool.credit < -MAX_DEBT:
        pool.rest = <uint64_t>(REST_FACTOR * min(-pool.credit, LONG_CALL))
        pool.rest_began, pool.credit = nanoseconds(), 0


cdef void share(Task task, void* context, Py_ssize_t chunks, int count) noexcept nogil:
    """Run the task on every chunk, on up to as many workers as `reserve` gave."""
    cdef Job job = Job(task, context, <int>min(count, chunks), <unsigned int>float_mode())
    cdef Py_ssize_t i, own
    cdef uint64_t opened, closed
    if job.workers <= 1:
        for i in range(chunks):
            task(context, i, 0)
        return
    for i in range(job.workers):
        workers[i].next_chunk = chunks * i // job.workers
        workers[i].end_chunk = chunks * (i + 1) // job.workers
        workers[i].job, workers[i].linger = job, pool.linger
    for i in range(1, job.workers):
        shared_swap(&workers[i].state, OFFERED)
    opened = nanoseconds()
    own = work(job, 0)
    closed = nanoseconds()
    for i in range(1, job.workers):
        if shared_read(&workers[i].state) == OFFERED:
            shared_replace(&workers[i].state, OFFERED, IDLE)
        while shared_read(&workers[i].state) != IDLE:
            if nanoseconds() - closed < WAKING:
                spin_pause()
            else:
                yield_core()
    if 0 < own < chunks:
        keep_account(<double>(closed - opened) * (chunks - own) / own - (nanoseconds() - closed))
    else:
        keep_account(-<double>pool.linger)


cdef void release(int count) noexcept nogil:
    """Follows every `reserve`."""
    cdef int i
    pool.last_release = nanoseconds()
    if count == 1:
        return
    for i in range(count):
        if workers[i].scratch_bytes > KEPT_SCRATCH:
            PyMem_RawFree(workers[i].scratch)
            workers[i].scratch, workers[i].scratch_bytes = NULL, 0
    shared_swap(&pool.reserved, 0)
