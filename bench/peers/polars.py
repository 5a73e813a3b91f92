"""Polars' own expressions, for a neuron."""

import polars as pl

from . import Way


def ways(work):
    weights, bias, name = work.layers[0]
    if (
        work.case.form != "polars"
        or work.case.sizes[1:] != (1,)
        or name not in ("sigmoid", "identity")
    ):
        return
    pairs = zip(work.features, weights[0].tolist(), strict=True)
    terms = [pl.col(feature).cast(work.polars_type) * weight for feature, weight in pairs]
    for z in (sum(terms, bias.item()), pl.sum_horizontal(terms) + bias.item()):
        y = 1 / (1 + (-z).exp()) if name == "sigmoid" else z
        yield Way(lambda x, y=y: x.select(y), (work.x,))
        yield Way(lambda x, y=y: x.lazy().select(y).collect(engine="streaming"), (work.x,))
