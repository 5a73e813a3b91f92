# One layer's weighted sums over a tile, by the loop that suits its order and the tiles' layouts.

cdef inline bint takes_any_layout(const Step* step, const Tile* x, bint to_columns) noexcept nogil:
    return step.routine == CHAIN and (not to_columns or step.outputs == 1
                                      or is_narrow_layer(step, x))


cdef inline void dense(const Step* step, const Tile* x, const real* centre, const Tile* y,
                       Prefetcher* prefetcher) noexcept nogil:
    # Only CHAIN can give rows. Only a DOT neuron on rows takes a `centre` to subtract first.
    if step.routine == HEAD:
        head_layer(step, x, y)
    elif step.routine == DOT and step.outputs > 1:
        dot_layer(step, x, y, prefetcher)
    elif step.routine == DOT and x.by_columns:
        dot_columns(step, x, y)
    elif step.routine == DOT:
        dot_neuron(step, x, centre, y)
    elif y.by_columns and step.outputs == 1:
        narrow_neuron(step, x, y)
    elif y.by_columns and not x.by_columns:
        narrow_layer(step, x, y)
    elif is_tiny_layer(step, x, y):
        tiny_layer(step, x, y)
    else:
        chain(step, x, y, prefetcher)
