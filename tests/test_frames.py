import datetime
import decimal
from collections import defaultdict

import numpy as np
import pytest
from helpers import assert_same_bits, network

import fastneuron as fn

pd = pytest.importorskip("pandas")
pl = pytest.importorskip("polars")
pa = pytest.importorskip("pyarrow")

KINDS = {"a": "f8", "b": "f4", "c": "i8", "d": "u1", "e": "?", "f": "i2"}
NULLABLE = {
    pa.float32(): pd.Float32Dtype(),
    pa.int64(): pd.Int64Dtype(),
    pa.uint8(): pd.UInt8Dtype(),
    pa.bool_(): pd.BooleanDtype(),
}
CONVERSIONS = {
    "pandas": lambda table: table.to_pandas(),
    "nullable": lambda table: table.to_pandas(types_mapper=NULLABLE.get),
    "arrow-backed": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda table: pl.from_arrow(table, rechunk=False),
    "pyarrow": lambda table: table,
    "batch": lambda table: table.combine_chunks().to_batches()[0],
}


@pytest.fixture(params=CONVERSIONS)
def convert(request):
    return CONVERSIONS[request.param]


def ragged_table(rng, rows):
    """A table with nulls, sliced and unevenly chunked, and the same as an array."""
    columns, clean = {}, []
    for name, kind in KINDS.items():
        values = (rng.random(rows + 3) * 4).astype("i1" if kind == "?" else kind).astype(kind)
        nulls = rng.random(rows + 3) < (0.03 if name in "bce" else 0)
        whole = pa.array(values, mask=nulls)[3:]
        cut = rng.integers(rows)
        columns[name] = pa.chunked_array([whole[:cut], whole[:0], whole[cut:]])
        clean.append(np.where(nulls, np.nan, values)[3:])
    return pa.table(columns), np.array(clean, np.float64).T


def test_mixed_columns_give_the_same_bits(backend, dtype, rng, convert):
    for rows in (1, 9 if backend == "python" else 1500):
        table, clean = ragged_table(rng, rows)
        for sizes in [(6, 1), (6, 20, 3)]:
            model = network(rng, sizes, dtype)
            assert_same_bits(np.asarray(model(convert(table))), model(clean))


def test_columns_are_picked_by_name(rng, convert):
    table, clean = ragged_table(rng, 100)
    model = network(rng, (3, 2), np.float64, features=["f", "a", "d"])
    table = table.append_column("note", pa.array(["text"] * 100))
    assert_same_bits(np.asarray(model(convert(table))), model(clean[:, [5, 0, 3]]))
    assert model(convert(table)[:0]).shape == (0, 2)


def test_decimal_and_all_null_columns(convert):
    table = pa.table({"price": [decimal.Decimal("1.5"), None], "none": pa.nulls(2)})
    neuron = fn.Neuron([1, 1], scaling=fn.Scaling(fill=10))
    assert neuron(convert(table)).tolist() == [11.5, 20]


def test_a_pandas_result_keeps_the_index():
    frame = pd.DataFrame({"u": [1.0, -1.0]}, index=["p", "q"])
    neuron = fn.Neuron([9.0], 0, "sigmoid", classes=["no", "yes"])
    assert neuron.predict(frame).to_dict() == {"p": "yes", "q": "no"}
    assert neuron.predict_proba(frame).idxmax(axis=1).to_dict() == {"p": "yes", "q": "no"}
    assert fn.Neuron(2.0)(frame["u"]).to_dict() == {"p": 2, "q": -2}


def test_odd_pandas_columns():
    frame = pd.DataFrame(
        {
            "sparse": pd.arrays.SparseArray([0, 2.0]),
            "swapped": np.array([1, 2], ">i4"),
            "objects": np.array([True, 2.5], object),
        }
    )
    assert fn.Neuron([1, 1, 1])(frame).tolist() == [2, 6.5]


@pytest.mark.parametrize(
    "column",
    [
        pa.array(["1", "2"]),
        pa.array([datetime.date(2020, 1, 1)] * 2),
        pa.array([1, 2], pa.timestamp("ms")),
        pa.array([1, 2], pa.duration("ms")),
        pa.array(["u", "v"]).dictionary_encode(),
        pa.array([[1.0], [2.0]]),
    ],
    ids=lambda column: str(column.type),
)
def test_a_column_that_is_not_numbers_is_named(convert, column):
    with pytest.raises(TypeError, match="column 'odd' must hold numbers"):
        fn.Neuron([1, 1])(convert(pa.table({"fine": [1, 2], "odd": column})))


def test_numeric_categories_are_refused():
    codes = pa.table({"odd": pa.array([5, 7]).dictionary_encode()})
    for frame in (codes, codes.to_pandas()):
        with pytest.raises(TypeError, match="'odd'"):
            fn.Neuron([1])(frame)


def test_missing_columns(convert):
    frame = convert(pa.table({"Age": [1], "income": [2]}))
    with pytest.raises(ValueError, match=r"no column 'age'\. Did you mean 'Age'"):
        fn.Neuron([1, 1], features=["income", "age"])(frame)
    with pytest.raises(ValueError, match="takes 3 inputs, but x has 2 columns"):
        fn.Neuron([1, 1, 1])(frame)


def test_duplicated_columns():
    table = pa.table([[1], [2], [3]], names=["a", "a", "b"])
    for frame in (table, pd.DataFrame([[1, 2, 3]], columns=table.column_names)):
        assert fn.Neuron([1], features=["b"])(frame).tolist() == [3]
        with pytest.raises(ValueError, match="2 columns named 'a'"):
            fn.Neuron([1], features=["a"])(frame)


def test_out_may_not_be_a_column():
    column = np.ones(3)
    with pytest.raises(ValueError, match="overlaps"):
        fn.Neuron([2])(pa.table({"a": column}), out=column)


def test_a_lazy_frame_is_explained():
    with pytest.raises(TypeError, match="collect"):
        fn.Neuron([1])(pl.LazyFrame({"a": [1]}))


def test_named_rows(backend):
    neuron = fn.Neuron([1, 10], features=["a", "b"])
    row = {"note": "x", "b": np.float32(2), "a": True}
    records = np.array([(2, 1)], [("b", "u1"), ("a", ">f4")])
    for x in (
        row,
        row,
        {"b": 2, "a": 1.0},
        pd.Series(row),
        pd.Series({"b": 2, "a": 1}),
        records[0],
    ):
        assert neuron(x) == 21 and type(neuron(x)) is float
    assert neuron([row, {"a": 0, "b": 1}]).tolist() == [21, 10]
    assert neuron(records).tolist() == [21]
    assert np.isnan(neuron(pd.Series({"a": 1, "b": None, "note": "x"})))


@pytest.mark.parametrize(
    ("row", "error", "message"),
    [
        ({"a": 1, "bb": 2}, ValueError, "no column 'b'.*'bb'"),
        (defaultdict(float, a=1), ValueError, "no column 'b'"),
        ({"a": 1, "b": "2"}, TypeError, "'b' must be a number"),
        ({"a": 1, "b": None}, TypeError, "'b' must be a number"),
        (pd.Series({"a": 1, "b": "2"}), TypeError, "'b' must be a number"),
    ],
)
def test_bad_named_rows(row, error, message):
    neuron = fn.Neuron([1, 10], features=["a", "b"])
    for _ in range(2):
        with pytest.raises(error, match=message):
            neuron(row)


def test_a_dict_needs_features():
    with pytest.raises(ValueError, match="features="):
        fn.Neuron([1])({"a": 1})


def test_every_named_row_is_read_by_name():
    model = fn.Neuron([2, -1], features=["a", "b"])
    frame = pd.DataFrame({"b": [2.0, 5.0], "a": [1.0, 3.0]})
    tuples, structs = list(frame.itertuples()), pl.from_pandas(frame).to_struct()
    series, records = [row for _, row in frame.iterrows()], list(frame.to_records())
    for rows in (tuples, series, records, structs, structs.to_arrow()):
        assert model(rows).tolist() == [0, 1]
    assert model(tuples[1]) == 1
    with pytest.raises(ValueError, match="'a' has a number too large"):
        model({"a": 10**400, "b": 1})
