"""The errors that both the compiled and the Python back ends raise."""


class MalformedSparseError(ValueError):
    """An index or a row pointer is out of range. `Sparse.check` says which."""


def undecided() -> ValueError:
    return ValueError(
        "a row's score is NaN, so it has no class. Find such rows with np.isnan(model(x)), "
        "then drop them or fill their missing inputs, for instance with Scaling(fill=...)"
    )


def one_argument() -> TypeError:
    return TypeError(
        "a model takes one x. Join several inputs with np.concatenate(..., axis=-1), "
        "and pass an array for the result as out=..."
    )
