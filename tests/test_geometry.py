import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from scipy import sparse

import fastneuron as fn
from fastneuron import geometry

NEURON = fn.Neuron([3, 4], -10, "sigmoid")
MEASURES = (geometry.distance, geometry.projection, geometry.cosine)


def test_one_row(backend):
    neuron = NEURON.replace()
    normal, offset = geometry.hyperplane(neuron)
    assert (*normal, offset) == pytest.approx((0.6, 0.8, -2))
    assert [measure(neuron, [10, 0]) for measure in MEASURES] == pytest.approx([4, 6, 0.6])
    assert all(type(measure(neuron, [10, 0])) is float for measure in MEASURES)
    assert np.isnan(geometry.cosine(neuron, [0, 0]))
    assert geometry.cosine(fn.Neuron(-2.0), [3, -1]).tolist() == [-1, 1]


@pytest.mark.parametrize("scaled", [False, True])
def test_batches_in_the_inputs_own_units(backend, rng, dtype, scaled):
    weights, mean, scale = rng.normal(size=(3, 21))
    neuron = fn.Neuron(
        weights, 0.7, scaling=fn.Scaling(mean, scale) if scaled else None, dtype=dtype
    )
    own, x = weights / scale if scaled else weights, rng.normal(size=(50, 21))
    length = np.linalg.norm(own)
    along = x @ own / length
    expected = [neuron(x) / length, along, along / np.linalg.norm(x, axis=1)]
    for form in (x, pd.DataFrame(x), sparse.csr_array(x)):
        for measure, values in zip(MEASURES, expected, strict=True):
            assert measure(neuron, form).dtype == dtype
            assert_close(measure(neuron, form), values, dtype)
    normal, offset = geometry.hyperplane(neuron)
    assert_close(x @ normal + offset, expected[0], dtype)


def test_extreme_sizes():
    assert geometry.distance(fn.Neuron([3e200, 4e200]), [10, 0]) == pytest.approx(6)
    assert geometry.cosine(NEURON, np.float32([3e30, 4e30])) == pytest.approx(1)
    for size in (1e200, 1e-200):
        with pytest.raises(ValueError, match="Rescale"):
            geometry.cosine(NEURON, [size, size])


@pytest.mark.parametrize("name", geometry.INVERSES)
def test_preactivation_for_undoes_the_activation(name):
    neuron, z = fn.Neuron(1.0, 0.0, name), np.array([-0.9, -1e-9, 1e-9, 0.5, 0.9])
    z = z[z > 0] if name == "relu" else z
    np.testing.assert_allclose(geometry.preactivation_for(neuron, neuron(z)), z, atol=1e-15)


def test_errors():
    assert geometry.preactivation_for(NEURON, 0.5) == 0
    for y in (0, 1, [0.5, 1.2]):
        with pytest.raises(ValueError, match=r"out of range.*above 0 and below 1"):
            geometry.preactivation_for(NEURON, y)
    for activation in ("step", "gelu", np.tanh):
        with pytest.raises(ValueError, match="no inverse"):
            geometry.preactivation_for(NEURON.replace(activation=activation), 0.5)
    for measure in (*MEASURES, lambda neuron, _: geometry.hyperplane(neuron)):
        with pytest.raises(ValueError, match="all zero"):
            measure(fn.Neuron([0, 0]), [1, 1])
        with pytest.raises(TypeError, match="for a Neuron"):
            measure(fn.Layer([[1, 1]]), [1, 1])
