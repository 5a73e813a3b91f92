"""Helper threads that share a call's work with the thread that made it.

The work is cut into chunks. Each thread has a range of its own and then takes from the others',
so the caller never waits for a helper that has not started. One call has the helpers at a time;
any other runs alone. Helpers never touch Python.
"""
from cpython.pythread cimport (PyThread_acquire_lock, PyThread_allocate_lock,
                               PyThread_release_lock, PyThread_start_new_thread,
                               PyThread_type_lock, WAIT_LOCK)
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from .system cimport (float_mode, nanoseconds, set_float_mode, shared_add, shared_read,
                      shared_replace, shared_swap, spin_pause, yield_core)


cdef enum:
    MOST_SEATS = 256
    OPEN = 1 << 30
    # The rest are in nanoseconds.
    SHARE = SHORTEST_SHARED // 2  # the least work that is worth another thread, if that is awake
    WAKING = 100000  # about how long a sleeping helper takes to start
    LEAST_LINGER = 20000
    # Where another process holds a core, helpers stall or take turns with the caller. Once that
    # has cost more than they saved, short calls run alone for many times as long as was lost.
    MOST_CREDIT = 4000000
    MOST_DEBT = 1000000
    REST_FACTOR = 20
    LONG_CALL = 4000000  # it outlasts a scheduler's time slice, so it gains in any case


cdef struct Seat:
    int64_t next_chunk
    int64_t end_chunk
    int64_t asleep
    PyThread_type_lock alarm
    unsigned long thread_id
    char own_cache_lines[88]


cdef struct Pool:
    Seat seats[MOST_SEATS]  # the caller has the first
    int64_t generation
    int64_t gate  # OPEN while helpers may join the job, plus the number who have
    Task task
    void* context
    int job_seats
    uint64_t mode  # the caller's floating-point mode, so that no row depends on its thread
    uint64_t linger  # how long helpers stay awake after this job
    char own_cache_lines[96]
    int64_t reserved
    int helpers
    int64_t leaving  # helpers that have been told to end, and have yet to
    uint64_t last_release
    double burst  # the work done since the last pause between calls
    double credit  # the time that helpers have saved of late
    uint64_t rest_began, rest


cdef Pool pool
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
    limit = max(1, min(count, MOST_SEATS))


cdef int most_seats() noexcept:
    return limit


def get_limit():
    return limit


def set_limit(count):
    fastneuron_set_num_threads(min(count, MOST_SEATS))


def set_alone(bint alone):
    """Keep this thread's calls from using helpers, or let them again."""
    global is_alone
    is_alone = alone


def retire_helpers():
    """Tell the helpers to end, unless a call has them. Returns the system's ids of those told."""
    cdef int seat
    if shared_swap(&pool.reserved, 1):
        return []
    shared_swap(&pool.leaving, pool.helpers)
    shared_add(&pool.generation, 1)
    for seat in range(1, pool.helpers + 1):
        wake(seat)
    while shared_read(&pool.leaving):
        yield_core()
    ids = [pool.seats[seat].thread_id for seat in range(1, pool.helpers + 1)]
    pool.helpers = 0
    shared_swap(&pool.reserved, 0)
    return ids


def forget_helpers():
    """Start afresh in a forked child, which has none of its parent's threads."""
    memset(&pool, 0, sizeof(pool))


cdef void wake(int seat) noexcept nogil:
    if shared_read(&pool.seats[seat].asleep) and shared_swap(&pool.seats[seat].asleep, 0):
        PyThread_release_lock(pool.seats[seat].alarm)


cdef Py_ssize_t work(int seat) noexcept nogil:
    cdef Py_ssize_t done = 0
    cdef int other
    cdef Seat* owner
    cdef int64_t chunk
    # Waking is slow, so it is shared out as a tree.
    for other in range(2 * seat + 1, min(2 * seat + 3, pool.job_seats)):
        wake(other)
    for other in range(pool.job_seats):
        owner = pool.seats + (seat + other) % pool.job_seats
        while shared_read(&owner.next_chunk) < owner.end_chunk:
            chunk = shared_add(&owner.next_chunk, 1)
            if chunk < owner.end_chunk:
                pool.task(pool.context, chunk, seat)
                done += 1
    return done


cdef bint join_job(int seat) noexcept nogil:
    cdef int64_t gate = shared_read(&pool.gate)
    cdef bint wanted
    while gate & OPEN:
        if shared_replace(&pool.gate, gate, gate + 1):
            wanted = seat < pool.job_seats
            if wanted:
                if float_mode() != pool.mode:
                    set_float_mode(pool.mode)
                work(seat)
            shared_add(&pool.gate, -1)
            return wanted
        gate = shared_read(&pool.gate)
    return False


cdef void serve(void* argument) noexcept nogil:
    cdef Seat* own = <Seat*>argument
    cdef int64_t seen = 0
    cdef uint64_t last_useful = nanoseconds()
    own.thread_id = thread_id()
    while True:
        if shared_read(&pool.generation) != seen:
            seen = shared_read(&pool.generation)
            if shared_read(&pool.leaving):
                shared_add(&pool.leaving, -1)
                return
            if join_job(own - pool.seats):
                last_useful = nanoseconds()
        elif nanoseconds() - last_useful < pool.linger:
            spin_pause()
        else:
            shared_swap(&own.asleep, 1)
            # If a job came meanwhile and its caller has not rung, there is no need to sleep.
            if shared_read(&pool.generation) == seen or not shared_swap(&own.asleep, 0):
                PyThread_acquire_lock(own.alarm, WAIT_LOCK)
            last_useful = nanoseconds()


cdef bint start_helper() noexcept:
    cdef Seat* seat = pool.seats + pool.helpers + 1
    if not seat.alarm:
        seat.alarm = PyThread_allocate_lock()
        if not seat.alarm:
            return False
        PyThread_acquire_lock(seat.alarm, WAIT_LOCK)
    if <long>PyThread_start_new_thread(serve, seat) == -1:
        return False
    pool.helpers += 1
    return True


cdef int reserve(double duration, Py_ssize_t chunks) noexcept:
    """Return how many threads may share work of about this many nanoseconds."""
    cdef int seats = <int>min(<double>min(limit, chunks), duration / SHARE)
    cdef uint64_t linger = <uint64_t>min(LEAST_LINGER + duration, WAKING)
    if seats < 2 or is_alone:
        return 1
    if duration < LONG_CALL and nanoseconds() - pool.rest_began < pool.rest:
        return 1
    # A lone short call would be over before a helper woke, but a burst of them can use one.
    if nanoseconds() - pool.last_release > linger:
        pool.burst = 0
    pool.burst += duration
    if pool.burst < WAKING or shared_swap(&pool.reserved, 1):
        return 1
    if pool.linger != linger:
        pool.linger = linger
    while pool.helpers + 1 < seats and start_helper():
        pass
    if not pool.helpers:
        shared_swap(&pool.reserved, 0)
    return min(seats, pool.helpers + 1)


cdef void keep_account(double saved) noexcept nogil:
    pool.credit = min(pool.credit + saved, MOST_CREDIT)
    if pool.credit < -MOST_DEBT:
        pool.rest = <uint64_t>(REST_FACTOR * min(-pool.credit, LONG_CALL))
        pool.rest_began, pool.credit = nanoseconds(), 0


cdef void share(Task task, void* context, Py_ssize_t chunks, int seats) noexcept nogil:
    """Run the task on every chunk, on the seats that `reserve` gave."""
    cdef Py_ssize_t i, own
    cdef uint64_t opened, closed
    if seats == 1:
        for i in range(chunks):
            task(context, i, 0)
        return
    pool.task, pool.context, pool.job_seats, pool.mode = task, context, seats, float_mode()
    for i in range(seats):
        pool.seats[i].next_chunk = chunks * i // seats
        pool.seats[i].end_chunk = chunks * (i + 1) // seats
    shared_add(&pool.gate, OPEN)
    shared_add(&pool.generation, 1)
    opened = nanoseconds()
    own = work(0)
    shared_add(&pool.gate, -OPEN)
    closed = nanoseconds()
    while shared_read(&pool.gate):
        if nanoseconds() - closed < WAKING:
            spin_pause()
        else:
            yield_core()
    if 0 < own < chunks:
        keep_account(<double>(closed - opened) * (chunks - own) / own - (nanoseconds() - closed))
    else:
        keep_account(-<double>pool.linger)


cdef void release(int seats) noexcept nogil:
    """Follows every `reserve`."""
    pool.last_release = nanoseconds()
    if seats > 1:
        shared_swap(&pool.reserved, 0)
