import copy
import datetime
import io
import json
import os
import sys
import zipfile

import numpy as np
import pytest
from helpers import (
    ROOT,
    assert_close,
    assert_same_bits,
    linux,
    network,
    refusals_under_a_cap,
    unsanitized,
)

import fastneuron as fn

VERSION_1 = ROOT / "tests/data/version_1.npz"
VERSION_2 = ROOT / "tests/data/version_2.npz"  # it has every op that a file can hold


def rewritten(path=VERSION_1, **changes):
    """A file with header fields or members' bytes replaced."""
    header = json.loads(np.load(path)["fastneuron"].tobytes())
    header |= {name: value for name, value in changes.items() if not isinstance(value, bytes)}
    changes["fastneuron"] = npy(np.frombuffer(json.dumps(header).encode(), np.uint8))
    result = io.BytesIO()
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(result, "w") as new:
        for name in old.namelist():
            content = changes.get(name.removesuffix(".npy"))
            new.writestr(name, content if isinstance(content, bytes) else old.read(name))
    return result.getvalue()


def npy(array, shape=None):
    file = io.BytesIO()
    header = {"descr": array.dtype.str, "fortran_order": False, "shape": shape or array.shape}
    np.lib.format.write_array_header_1_0(file, header)
    return file.getvalue() + array.tobytes()


def test_round_trip(backend, dtype, rng, tmp_path):
    x, path = rng.normal(size=(9, 3)), tmp_path / "model"
    for model in (
        fn.Neuron(2.0, 1.0, dtype=dtype),
        fn.Neuron([1, 2, 3], 0.1, "sigmoid", classes=np.array([7, 9], np.uint8), dtype=dtype),
        fn.Layer(np.eye(3, dtype=dtype), 1, "leaky_relu", alpha=0.3, classes=[None, 1.5, (1, "a")]),
        fn.Network([fn.Layer(np.eye(3, dtype=dtype))], classes=[True, "é", 2**70]),
        network(
            rng, (3, 20, 2), dtype, "gelu", features=["a", 1, "\0"], scaling=fn.Scaling(0.1, 3)
        ),
    ):
        fn.save(model, path)
        loaded = fn.load(path)
        assert repr(loaded) == repr(model)
        assert_same_bits(loaded(x), model(x))
        assert_same_bits(loaded.predict(x), model.predict(x))
    assert os.listdir(tmp_path) == ["model"]


def test_a_version_1_file_opens_for_good(backend):
    model, expected = fn.load(VERSION_1), json.loads(VERSION_1.with_suffix(".json").read_text())
    assert model.features == ("age", "größe", 3, ("a", "b"), "when")
    assert model.predict(expected["x"]).tolist() == expected["labels"]
    if backend in ("portable", "python"):
        assert_close(model(expected["x"]), expected["y"], np.float32, slack=10)
    else:
        assert model(expected["x"]).tolist() == expected["y"]


def test_a_version_2_file_opens_for_good(backend):
    model, expected = fn.load(VERSION_2), json.loads(VERSION_2.with_suffix(".json").read_text())
    assert model.features == tuple("abcde") and model.conventions.ties == "last"
    assert model.predict(expected["x"]).tolist() == expected["labels"]
    if backend in ("portable", "python"):
        assert_close(model(expected["x"]), expected["y"], np.float32)
    else:
        assert model(expected["x"]).tolist() == expected["y"]


def test_a_version_1_file_is_the_same_model_when_saved_again(tmp_path, rng):
    model, x = fn.load(VERSION_1), rng.normal(size=(9, 5))
    fn.save(model, tmp_path / "again")
    again = fn.load(tmp_path / "again")
    assert repr(again) == repr(model) and type(again) is fn.Network
    assert_same_bits(again(x), model(x))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fn.Neuron([1], activation=np.sin), "function sin"),
        (fn.Neuron([1], features=[datetime.date(2020, 1, 1)]), "is a date"),
    ],
)
def test_what_cannot_be_saved(tmp_path, model, message):
    with pytest.raises(ValueError, match=message):
        fn.save(model, tmp_path / "model.npz")
    assert not os.listdir(tmp_path)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(file, **_):
        file.write(b"half")
        raise OSError("no space left")

    path = tmp_path / "model.npz"
    fn.save(fn.Neuron(2.0), path)
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(OSError, match="no space"):
        fn.save(fn.Neuron(3.0), path)
    assert fn.load(path)(1) == 2 and os.listdir(tmp_path) == ["model.npz"]


@pytest.mark.skipif(sys.platform == "win32", reason="needs links and modes")
def test_saving_keeps_a_link_and_a_private_mode(tmp_path):
    path, link = tmp_path / "model.npz", tmp_path / "current.npz"
    path.touch(0o600)
    link.symlink_to(path)
    fn.save(fn.Neuron(3.0), link)
    assert link.is_symlink() and fn.load(path)(1) == 3 and path.stat().st_mode & 0o777 == 0o600


def other_npz():
    file = io.BytesIO()
    np.savez(file, weights=np.ones(3))
    return file.getvalue()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "truncated"),
        (VERSION_1.read_bytes()[:-1], "truncated"),
        (VERSION_1.read_bytes()[:1000], "truncated"),
        (b"a,b\n1,2\n", "not a fastneuron model"),
        (other_npz(), "not a fastneuron model"),
        (rewritten(version=3), "version 3, newer"),
        (rewritten(layers=[{}] * 5000), "over the limit"),
        (rewritten(classes=["one"]), "damaged.*classes"),
        (rewritten(bias_0=npy(np.zeros(40, object))), "damaged.*dtype"),
        (rewritten(bias_0=npy(np.full(40, np.nan, "f4"))), "damaged.*finite"),
    ],
    ids=range(10),
)
def test_bad_files(content, message):
    with pytest.raises(ValueError, match=message):
        fn.load(io.BytesIO(content))


@linux
@unsanitized
def test_oversized_files_are_refused_under_a_cap(tmp_path):
    for name, shape in {"more": (2**14, 2**13), "limit": (2**20, 2**20)}.items():
        (tmp_path / name).write_bytes(rewritten(weights_0=npy(np.zeros(3), shape)))
    with open(tmp_path / "huge", "wb") as file:
        file.write(VERSION_1.read_bytes())
        file.truncate(2**33)
    errors = refusals_under_a_cap("load", tmp_path).splitlines()
    assert ["over the limit" in each or "not what it holds" in each for each in errors] == [
        True
    ] * 3


@pytest.mark.parametrize("path", [VERSION_1, VERSION_2], ids=["1", "2"])
def test_fuzzed_files_give_the_same_model_or_an_error(rng, fuzz_rounds, path):
    whole, model, x = path.read_bytes(), fn.load(path), rng.normal(size=(3, 5))
    for _ in range(fuzz_rounds):
        content = bytearray(whole)
        for place in rng.integers(0, len(whole), rng.integers(1, 3)):
            content[place] = rng.integers(256)
        try:
            loaded = fn.load(io.BytesIO(content))
        except ValueError as error:
            assert any(word in str(error) for word in ("damaged", "truncated", "not a", "limit"))
        else:
            assert repr(loaded) == repr(model)
            assert_same_bits(loaded(x), model(x))


def test_fuzzed_headers_with_valid_checksums(rng):
    for field in ("version", "network", "layers", "scaling", "features", "classes", "class_dtype"):
        for value in (
            None,
            -1,
            1e400,
            "",
            "U99999999",
            [],
            [[]],
            {},
            [{}],
            [{"activation": 1}],
            [0] * 3,
        ):
            try:
                assert fn.load(io.BytesIO(rewritten(**{field: value}))).n_inputs == 5
            except ValueError as error:
                assert "damaged" in str(error)


def test_a_read_only_file_is_left_alone(tmp_path):
    path = tmp_path / "model"
    path.write_text("precious")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        fn.save(fn.Neuron([1]), path)
    assert path.read_text() == "precious" and len(list(tmp_path.iterdir())) == 1


@linux
def test_saving_keeps_the_owner_and_other_names(tmp_path):
    path, other = tmp_path / "model", tmp_path / "other"
    path.touch()
    owner = (1234, 4321) if os.geteuid() == 0 else (os.getuid(), os.getgid())
    os.chown(path, *owner)
    fn.save(fn.Neuron([1]), path)
    other.hardlink_to(path)
    fn.save(fn.Neuron([2]), path)
    assert (path.stat().st_uid, path.stat().st_gid) == owner
    assert fn.load(other)([1]) == 2


@linux
def test_saving_into_a_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        fn.save(fn.Neuron([2]), pipe)
        assert fn.load(io.BytesIO(reader.read()))([1]) == 2
    assert pipe.is_fifo()


def nodes_of(path):
    return json.loads(np.load(path)["fastneuron"].tobytes())["nodes"]


def with_nodes(*nodes, **changes):
    listed = [dict(zip(("op", "operands", "parameter"), node, strict=True)) for node in nodes]
    outputs = {"y": {"node": len(nodes) - 1, "keeps_axis": True}}
    plain = {"features": None, "classes": None, "nodes": listed, "outputs": outputs}
    return io.BytesIO(rewritten(VERSION_2, **plain | changes))


X = ("input", [], 3)


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([X, ("relu", [1], None)], "not all earlier"),
        ([X, ("relu", [-1], None)], "not all earlier"),
        ([X, ("add", [0], None)], "takes 2 operands"),
        ([X, ("function", [0], "os.system")], "unknown op"),
        ([X, ("log", [0], None)], "only where it spells out"),
        ([X, ("elu", [0], "1")], "has the parameter"),
        ([X, ("elu", [0], 1e999)], "finite"),
        ([X, ("relu", [0], None), ("tanh", [0], None)], "do not all lead"),
        ([X, X, ("add", [0, 1], None)], "2 input nodes"),
        ([X, ("concat", [0, 0], None), ("add", [0, 1], None)], "do not broadcast"),
        ([X, ("scaling", [0], None)], "do not fit"),
        ([X, ("mirror", [0], None)], "do not fit"),
        ([("input", [], 0)], "no values"),
        ([("input", [], 2**40)], "over the limit"),
        ([X, *(("concat", [i, i], None) for i in range(60))], "over the limit"),
        ([X, *(("relu", [i], None) for i in range(50_000))], "over the limit"),
    ],
    ids=range(16),
)
def test_bad_graphs(nodes, message):
    with pytest.raises(ValueError, match=message):
        fn.load(with_nodes(*nodes))


def test_a_place_out_of_range_is_refused():
    place = [node["op"] for node in nodes_of(VERSION_2)].index("select")
    for places in ([-1], [10**6], [[0]], []):
        content = rewritten(VERSION_2, **{f"places_{place}": npy(np.array(places, np.int64))})
        with pytest.raises(ValueError, match=r"damaged.*places"):
            fn.load(io.BytesIO(content))


def test_fuzzed_graphs_run_as_defined_or_give_an_error(rng, fuzz_rounds):
    whole, x, ran = nodes_of(VERSION_2), rng.normal(size=(37, 5)), 0
    ops = [*{node["op"]: None for node in whole}, "function", "log", ""]
    for _ in range(fuzz_rounds // 6):
        nodes = copy.deepcopy(whole)
        node = nodes[rng.integers(len(nodes))]
        if (choice := rng.random()) < 0.5 and node["operands"]:
            node["operands"][rng.integers(len(node["operands"]))] += int(rng.integers(-4, 2))
        elif choice < 0.9:
            node["op"] = ops[rng.integers(len(ops))]
        else:
            node[str(rng.choice(list(node)))] = [None, -1, 7, 1e400, "", [], [[]], {}][
                rng.integers(8)
            ]
        try:
            model = fn.load(io.BytesIO(rewritten(VERSION_2, nodes=nodes)))
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            assert_same_bits(model(x)[5], model(x[5]))
            ran += 1
    assert ran > fuzz_rounds / 200
