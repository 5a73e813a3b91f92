"""Running a graph over rows: back ends, packing, threads and shortcuts."""
