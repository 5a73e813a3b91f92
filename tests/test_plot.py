import matplotlib as mpl
import numpy as np
import pytest

import fastneuron as fn
from fastneuron import plot

mpl.use("agg")
from matplotlib import pyplot

# Each of these would be dropped or fail to parse if it were not kept as text.
NAMES, CLASSES = [r"$\frac{$", "_b"], ["_no", r"$\yes$"]
NEURON = fn.Neuron([1.0, -2.0], 0.5, "sigmoid", features=NAMES, classes=CLASSES)


@pytest.fixture(params=["given", "own"])
def ax(request):
    yield pyplot.subplots()[1] if request.param == "given" else None
    pyplot.close("all")


def drawn(result, given):
    assert given is None or result is given
    result.figure.canvas.draw()
    return result


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_activations(ax):
    ax = drawn(plot.activations("relu", [np.sin], ax=ax), ax)
    z, y = ax.lines[1].get_data()
    assert legend(ax) == ["relu", "sin"]
    np.testing.assert_allclose(y, np.sin(z))


def test_response(ax):
    ax = drawn(plot.response(NEURON, NAMES[0], at=[0, 3], span=(1, 2), ax=ax), ax)
    x, y = ax.lines[0].get_data()
    assert (ax.get_xlabel(), x[0], x[-1]) == (NAMES[0], 1, 2)
    np.testing.assert_allclose(y, 1 / (1 + np.exp(5.5 - x)))
    assert len(plot.response(fn.Neuron(2.0)).lines) == 1


def test_regions(ax):
    x = np.array([[-3, 3], [3, -3]])
    ax = drawn(plot.regions(NEURON, x, CLASSES, ax=ax), ax)
    picture, colours = ax.images[0].get_array(), ax.collections[0].get_facecolors()
    np.testing.assert_array_equal([picture[-1, 0], picture[0, -1]], colours)
    assert legend(ax) == CLASSES
    assert plot.regions(fn.Neuron([1, 2])).images[0].get_array()[-1, -1] == 15


def test_graph(ax):
    ax = drawn(plot.graph(NEURON, [2, 1], ax=ax), ax)
    texts = [text.get_text() for text in ax.texts]
    assert {f"{NAMES[0]}\n2", "-2", "y = 0.622\nbias 0.5\nz = 0.5"} <= set(texts)


def test_losses(ax, rng):
    x = rng.normal(size=(99, 2))
    fit = fn.fit(x, x[:, 0] + rng.normal(size=99), hidden=4, early_stopping=True)
    ax = drawn(plot.losses(fit, ax=ax), ax)
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), fit.validation_losses)


def test_errors():
    for call, message in [
        (lambda: plot.graph(fn.Neuron(np.ones(500))), "up to"),
        (lambda: plot.response(NEURON, "b"), "Did you mean '_b'"),
        (lambda: plot.regions(fn.Neuron([1.0])), "inputs are 0 to 0"),
        (lambda: plot.regions(NEURON, [[0, 0]], CLASSES), "1 rows, but y has 2"),
        (lambda: plot.activations("sigmod"), "unknown activation"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()
