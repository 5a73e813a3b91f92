import numpy as np
import pytest
from helpers import assert_same_bits, network

import fastneuron as fn

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
distributed = pytest.importorskip("distributed")

METHODS = ["__call__", "preactivation", "predict", "predict_proba", "predict_log_proba"]


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    cluster = distributed.LocalCluster(n_workers=2, processes=True, **options)
    with cluster, distributed.Client(cluster) as client:
        yield client


@pytest.fixture
def model(rng):
    return network(
        rng, (4, 9, 3), np.float32, last="softmax", features=list("abcd"), classes=list("xyz")
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(1000, 4), (5, 6, 4), (4,)])
def test_arrays(model, rng, method, shape):
    x, score = rng.normal(size=shape), getattr(model, method)
    lazy = score(da.from_array(x, chunks=(*(n // 2 for n in shape[:-1]), 3)))
    assert isinstance(lazy, da.Array) and lazy.shape == np.shape(score(x))
    assert_same_bits(lazy.compute(), np.asarray(score(x), lazy.dtype))


@pytest.mark.parametrize("method", METHODS)
def test_frames(model, rng, method):
    frame = pd.DataFrame(rng.normal(size=(300, 4)), np.arange(300) * 2, list("dcba")).assign(
        note="x"
    )
    result = getattr(model, method)(dd.from_pandas(frame, npartitions=3)).compute()
    expected = getattr(model, method)(frame)
    assert result.index.equals(frame.index)
    assert result.to_numpy().tolist() == expected.to_numpy().tolist()


def test_single_input_neuron():
    assert fn.Neuron(2.0, 1.0)(da.ones((3, 4), chunks=2)).compute().tolist() == [[3] * 4] * 3


def test_different_models_do_not_share_results():
    x = da.ones((4, 2), chunks=2)
    assert (fn.Neuron([1, 1])(x) - fn.Neuron([1, 2])(x)).compute().tolist() == [-1] * 4


def test_bad_input_is_refused_before_any_work(model):
    with pytest.raises(ValueError, match="takes 4 inputs"):
        model(da.ones((10, 5)))
    with pytest.raises(ValueError, match="no column 'b'"):
        model(dd.from_pandas(pd.DataFrame({"a": [1.0]}), npartitions=1))


def test_workers_start_no_helper_threads(client, model):
    def thread_count():
        import psutil

        return psutil.Process().num_threads()

    model(da.ones((20, 4), chunks=(1, 4))).compute()
    client.run(fn.set_num_threads, 16)
    before = client.run(thread_count)
    model(da.ones((2_000_000, 4), chunks=(500_000, 4))).sum().compute()
    assert all(count < before[worker] + 8 for worker, count in client.run(thread_count).items())


def test_contributions_and_geometry_stay_lazy(rng):
    neuron, x = fn.Neuron([3.0, 4.0], 1), rng.normal(size=(50, 2))
    for measure in (fn.contributions, fn.geometry.distance, fn.geometry.cosine):
        assert_same_bits(measure(neuron, da.from_array(x, (7, 1))).compute(), measure(neuron, x))
