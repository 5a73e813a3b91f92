# Cutting work into shares for threads. No two shares differ by more than a quarter.

from .tuning cimport WEIGHT_ROWS


cdef struct Runs:
    # `count` runs of rows, which begin at multiples of `unit`.
    Py_ssize_t rows, count, unit


cdef struct Grid:
    Py_ssize_t row_parts, strip_parts


cdef inline Runs even_runs(Py_ssize_t rows, Py_ssize_t tile_rows, int threads,
                           Py_ssize_t for_each) noexcept nogil:
    cdef Py_ssize_t unit = tile_rows
    # Whole tiles, or else whole vectors, wherever a thread has enough for that to be even.
    while unit > 1 and rows < 10 * threads * unit and rows % (threads * unit):
        unit = 16 if unit > 16 else unit // 2
    for_each = min(for_each, rows // (threads * tile_rows))
    return Runs(rows, threads * (for_each if for_each > 1 else 1), unit)


cdef inline Py_ssize_t run_start(const Runs* runs, Py_ssize_t run) noexcept nogil:
    cdef Py_ssize_t units = (runs.rows + runs.unit - 1) // runs.unit
    return min(units * run // runs.count * runs.unit, runs.rows)


cdef inline Grid even_grid(Py_ssize_t rows, Py_ssize_t strips, int threads) noexcept nogil:
    # The quickest split of one layer's rows and strips of outputs, with a thread for each cell.
    cdef Grid best = Grid(1, 1)
    cdef Py_ssize_t across, down, tallest, widest
    cdef double cost, least = -1
    for across in range(1, min(strips, threads) + 1):
        widest = (strips + across - 1) // across
        for down in range(min(rows, threads // across), 0, -1):
            tallest = (rows + down - 1) // down
            if 4 * tallest * widest <= 5 * (rows // down) * (strips // across):
                # A block of fewer than four strips leaves the multipliers partly idle.
                cost = (tallest + WEIGHT_ROWS) * (widest + (widest < 4) * 0.5)
                if least < 0 or cost < least:
                    best.row_parts, best.strip_parts, least = down, across, cost
                break
    return best
