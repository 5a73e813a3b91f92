# Every constant that was tuned to a machine. None of them changes a result.

cdef struct Caches:
    # The bytes of data that each level holds, as the operating system reports them.
    Py_ssize_t first, second, last


cdef enum:
    # Bytes between a streaming loop's prefetch and its loads.
    LOOKAHEAD = 8192  # enough to cover a trip to memory
    NEAR_LOOKAHEAD = 2048  # for a source that the last-level cache holds
    COLUMN_LOOKAHEAD = 1024  # less, as many columns are read together
    HEAD_LOOKAHEAD = 2048  # past a head's block of rows
    ROW_LOOKAHEAD = 1024  # along each of a head's long rows
    # Bytes to prefetch at once.
    MAX_RESULT_FETCH = 4096
    MAX_ACTIVATION_FETCH = 1536  # about what memory delivers while a run is activated

    # Sizes of tiles.
    HEAD_TILE_ROWS = 48  # whole blocks of any height, and whole vectors
    TALL_TILE_ROWS = 192  # where weights come from the last-level cache for each tile
    MAX_TILE_ROWS = 2048
    COLUMN_RUN_BYTES = 1024  # at most: short turns keep every column's prefetches flowing
    SWEEP_RUN_BYTES = 16384  # hardware prefetchers need long runs
    DIRECT_TILE_BYTES = 128 * 1024  # of a slot that the loops should not need
    MAX_SCRATCH_BYTES = 8 * 1024 * 1024  # of one thread, unless a single row needs more

    # In vector FMAs, for each vector that is transposed: of a whole cache line, and of less.
    TURNING_COST = 4
    SHORT_TURNING_COST = 6
    COLD_TURNING_COST = 14  # it waits on memory, which a product would hide
    SHORT_COLD_TURNING_COST = 8
    LEAVING_COST = 10  # from columns into the result's rows
    SHUFFLE_COST = 3  # either way, for rows of two or three values

    # Sharing a call among threads.
    MIN_SHARE_ROWS = 4
    MAX_TEAM_ROWS = 48  # for each thread, where layers are split by outputs
    SHARED_LAYER_BYTES = 256 * 1024  # of weights: a smaller layer is not worth splitting
    # Reading a large layer's weights takes about as long as multiplying this many rows by them.
    WEIGHT_ROWS = 12
    MOVING_WORK = 5  # multiply-adds that reading an input or writing an output is worth
    RUNS_A_THREAD = 16
    # Bytes between threads' scratch space, or one core prefetches lines that the next is writing.
    SCRATCH_GAP = 16384

    # Nanoseconds of estimated work.
    SHORTEST_SHARED = 2000
    SHORTEST_SHARED_ROW = 4500  # one row waits for the helpers at every layer
    SHORTEST_WITHOUT_GIL = 20000  # taking it back can mean waiting for another thread
    SHORTEST_VIEWED = 20000  # a typed memoryview takes about 500
    SHORTEST_RUN = 3000
    LONGEST_RUN = 50000
    HANDOVER = 250  # what each further worker costs the caller
    WAKING = 100000  # about how long a sleeping helper takes to start
