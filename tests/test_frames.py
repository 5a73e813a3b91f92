import datetime
import decimal
import json
from collections import defaultdict, deque, namedtuple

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
    frame = convert(pa.table({"ages": [1], "income": [2]}))
    with pytest.raises(ValueError, match=r"no column 'age'\. Did you mean 'ages'"):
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


def test_case_and_surrounding_spaces_do_not_matter(convert):
    model = fn.Neuron([1, 10], features=["age", "Debt"])
    for rows in (1, 3):
        table = pa.table({"debt ": [2] * rows, "AGE": [1] * rows})
        assert list(model(convert(table))) == [21] * rows
        assert list(model(convert(table.append_column("age", [[5] * rows])))) == [25] * rows
        with pytest.raises(ValueError, match="'AGE' and 'Age' could mean 'age'"):
            model(convert(table.append_column("Age", [[5] * rows])))
    assert model([{" DEBT": 2, "Age": 1}, {"age": 2, "Debt": 0}]).tolist() == [21, 2]
    with pytest.raises(ValueError, match="'Ab' could mean 'ab' or 'AB'"):
        fn.Neuron([1, 1], features=["ab", "AB"])({"Ab": 1})


class Table:
    """From a library that fastneuron has never heard of."""

    def __init__(self, columns, values):
        self.columns, self.values = columns, values

    def __array__(self, dtype=None, copy=None):
        return np.array(self.values)


def test_whatever_has_names_is_read_by_name_or_refused():
    narwhals, patsy = pytest.importorskip("narwhals"), pytest.importorskip("patsy")
    model = fn.Neuron([1, 10], features=["a", "b"])
    frame, row = pd.DataFrame({"b": [2.0], "a": [1.0]}), namedtuple("Row", "b a")(2, 1)
    forms = [narwhals.from_native(frame), narwhals.from_native(pl.from_pandas(frame))]
    forms += [patsy.dmatrix("0 + b + a", frame), Table(["b", "a"], [[2, 1]]), deque([row])]
    for x in forms:
        assert list(model(x)) == [21]
    for x in (Table(["b", "a"], [[2, 1, 0]]), [[1, 2], row], [[row]], [frame]):
        with pytest.raises(TypeError, match="name"):
            model(x)


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, np.ma.masked], ids=repr)
def test_missing_means_the_same_in_every_container(backend, missing):
    plain = fn.Neuron([1, 10], 0, "sigmoid", features=["a", "b"])
    filled = plain.replace(scaling=fn.Scaling(fill=3))
    row, cells = {"a": 1, "b": missing}, np.empty(2, object)
    cells[0], cells[1] = 1, missing
    for x in (row, [row], [1, missing], [(1, missing)], cells, pd.Series(cells, ["a", "b"])):
        assert filled.preactivation(x) == 31
        assert np.isnan(plain(x))
        with pytest.raises(ValueError, match="NaN"):
            plain.predict(x)


def test_an_explanation_is_strict_json():
    model = fn.Neuron([1, 1], features=["a", "b"], scaling=fn.Scaling(fill=3, low=[0, -np.inf]))
    text = json.dumps(fn.explain(model, {"a": None, "b": np.inf}).to_dict(), allow_nan=False)
    assert json.loads(text)["values"] == [None, "Infinity"]


def test_a_list_of_masked_rows_stays_masked():
    x = np.ma.array([[1.0, 2], [3, 4]], mask=[[0, 1], [0, 0]])
    for rows in (list(x), [list(row) for row in x]):
        assert_same_bits(fn.Neuron([1, 1])(rows), [np.nan, 7])


def test_decimals_are_rounded_correctly(rng, convert):
    prices = [decimal.Decimal(int(n)).scaleb(-11) for n in rng.integers(0, 10**18, 500)]
    expected = np.array(prices, float)
    assert_same_bits(np.asarray(fn.Neuron([1])(convert(pa.table({"p": prices})))), expected)


def test_text_among_numbers_is_shown_with_its_row(convert):
    with pytest.raises(TypeError, match=r"column 'a'.*'n/a' in row 2"):
        fn.Neuron([1])(convert(pa.table({"a": ["1.5", None, "n/a", "2"]})))
    with pytest.raises(TypeError, match=r"column 'a'.*'2' in row 1"):
        fn.Neuron([1])(pd.DataFrame({"a": [1.5, "2"]}))
    with pytest.raises(TypeError, match=r"'a' in row 1.*'n/a'"):
        fn.Neuron([1], features=["a"])([{"a": 1}, {"a": "n/a"}])


def test_every_kind_of_number_in_a_dict(dtype):
    model = fn.Neuron([1], features=["a"], dtype=dtype)
    kinds = [np.int64, np.uint8, np.bool_, np.float16, np.uint64, decimal.Decimal, bool]
    assert model([{"a": kind(1)} for kind in kinds]).tolist() == [1] * len(kinds)
    large = 2**60 + 2**36 + 1  # which would round otherwise by way of float64
    assert model({"a": large}) == model({"a": np.int64(large)}) == model(np.array([large]))


@pytest.mark.parametrize("fill", [0, 2, np.nan])
@pytest.mark.parametrize("dense_columns", [0, 2])
def test_sparse_pandas_columns(rng, fill, dense_columns):
    x = np.where(rng.random((9000, 40)) < 0.1, rng.integers(1, 9, (9000, 40)), fill) * 1.0
    frame = pd.DataFrame(x).astype(
        dict.fromkeys(range(dense_columns, 40), pd.SparseDtype(float, fill))
    )
    model = fn.Neuron(np.arange(40), scaling=fn.Scaling(fill=-1) if np.isnan(fill) else None)
    assert_same_bits(model(frame).to_numpy(), model(x))


def test_many_short_chunks(rng, convert, dtype):
    table, clean = ragged_table(rng, 900)
    table = pa.Table.from_batches(table.to_batches(7))
    model = network(rng, (6, 2), dtype)
    assert_same_bits(np.asarray(model(convert(table))), model(clean))


def test_one_row_frames_in_changing_orders(convert):
    model = fn.Neuron([1, 10], features=["a", "b"])
    for names, expected in [("ab", 21), ("ba", 12), ("ba", 12), ("ab", 21)]:
        assert list(model(convert(pa.table([[1.0], [2.0]], names=[*names])))) == [expected]
    with pytest.raises(TypeError, match="'b'"):
        model(convert(pa.table({"a": [1], "b": ["2"]})))
    with pytest.raises(TypeError, match="'b'"):
        model(pd.DataFrame({"a": [1], "b": pd.Categorical([2])}))
    result = model(pd.DataFrame({"a": [1], "b": [2.0]}, ["ann"]))
    pd.testing.assert_series_equal(result, pd.Series([21.0], ["ann"]))


def test_a_long_integer_is_rounded_once_in_every_container(compiled):
    cells = [2**60 + 2**36 + 1, None]  # by way of float64 it would become a tie, and round down
    model, table = fn.Neuron([1], dtype="f4", features=["a"]), pa.table({"a": cells})
    many = pa.concat_tables([table] * 30)
    tables = [convert(each) for each in (table, many) for convert in CONVERSIONS.values()]
    objects = np.array(cells, object)
    others = [objects[:, None], pd.DataFrame({"a": objects}), [{"A": cell} for cell in cells]]
    for x in tables + others:
        if not (isinstance(x, pd.DataFrame) and x["a"].dtype == np.float64):
            assert np.asarray(model(x))[0] == 2**60 + 2**37
