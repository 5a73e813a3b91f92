"""One expression for a neuron, with its weights written in."""

from . import SCALAR, Way, define, scalar_names


def ways(work):
    (weights, bias, name), form = work.layers[0], work.case.form
    if form not in ("list", "dict") or work.case.sizes[1:] != (1,):
        return
    terms = [f"x[{feature!r}]" for feature in work.features] if form == "dict" else work.features
    total = " + ".join(f"{w} * {term}" for w, term in zip(weights[0].tolist(), terms, strict=True))
    lines = ["def f(x):", f" {', '.join(terms)}, = x" if form == "list" else ""]
    lines += [f" z = {bias.item()} + {total}", f" return {SCALAR[name]}"]
    yield Way(define(lines, **scalar_names()), (work.x,))
