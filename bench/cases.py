"""What is timed, and the ratio that each case should reach."""

import random
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from pathlib import Path

import fastneuron as fn

from .fitting import Fitting
from .importing import Loading, OnnxFile, Pipeline
from .workload import Shares, Workload

ACTIVATIONS = (
    "identity", "step", "unit_step", "sigmoid", "tanh", "relu", "leaky_relu", "elu", "softplus",
    "silu", "gelu", "gelu_tanh", "exp", "modified_huber", "softmax", "log_softmax",
)  # fmt: skip
# Forms of input that have their own target against the fastest library.
FORM_TARGETS = {
    "list": 2, "dict": 2, "uint8": 5, "int8": 5, "float16": 15, "pandas": 3, "polars": 3, "csr": 2,
}  # fmt: skip
FORMS = ("array", "fortran", *FORM_TARGETS)


@dataclass(frozen=True)
class Case:
    sizes: tuple[int, ...]
    rows: int
    dtype: str = "float32"
    hidden: str = "relu"
    last: str = "sigmoid"
    form: str = "array"
    threads: int = 1
    lone: bool = False  # each call comes after a pause, on new values

    @property
    def name(self):
        activations = f"{self.hidden}/{self.last}" if len(self.sizes) > 2 else self.last
        parts = ["-".join(map(str, self.sizes)), f"x{self.rows:,}", activations]
        parts += [self.form] * (self.form != "array") + ["lone"] * self.lone
        return " ".join([*parts, f"f{self.dtype[-2:]}", f"{self.threads}t"])

    def workload(self):
        return Workload(self)

    @property
    def weights(self):
        return sum(inputs * outputs for inputs, outputs in pairwise(self.sizes))

    @property
    def targets(self):
        """The ratio to reach against each peer by name, and against any other under "library"."""
        library, numba = self._dense_targets()
        if self.form == "float16":
            return {"numpy": 15, "library": 1}
        if self.lone:
            return {"library": 2, "numba": 1}
        return {"library": FORM_TARGETS.get(self.form, library), "numba": numba}

    def _dense_targets(self):
        neuron, small = self.sizes[1:] == (1,), self.weights <= 10_000
        if self.rows == 1 and neuron:
            return (5, 2) if self.sizes[0] <= 100 else (3, 1.5)
        if self.rows == 1:
            return (15, 1.5) if small else (3, 1.5)
        if neuron:
            return (3, 1.5) if self.sizes[0] <= 16 else (2, 1.5)
        return (4, 1.5) if small and self.rows <= 64 else (2, 1.5)


@dataclass(frozen=True)
class PipelineCase(Case):
    """A scikit-learn scaler and logistic regression, imported."""

    form: str = "pipeline"

    def workload(self):
        return Pipeline(self)

    @property
    def targets(self):
        return super().targets | ({"sklearn": 200, "onnxruntime": 10} if self.rows == 1 else {})


@dataclass(frozen=True)
class OnnxCase(Case):
    path: str = ""

    @property
    def name(self):
        return f"{Path(self.path).name} x{self.rows:,} {self.threads}t"

    def workload(self):
        return OnnxFile(self)


@dataclass(frozen=True)
class LoadCase(Case):
    @property
    def name(self):
        return f"load {'-'.join(map(str, self.sizes))} f{self.dtype[-2:]} {self.threads}t"

    def workload(self):
        return Loading(self)

    @property
    def targets(self):
        return {"library": 1}


@dataclass(frozen=True)
class FitCase(Case):
    form: str = "array"  # or "correlated", for columns that are so
    batch: int = 0

    @property
    def name(self):
        return f"fit {super().name}".replace("/sigmoid", f" b{self.batch}")

    def workload(self):
        return Fitting(self)

    @property
    def targets(self):
        if self.rows < 100_000:
            return {"library": 1}
        return (
            {"sklearn": 8, "library": 1}
            if self.batch
            else {"library": 5 if self.last == "sigmoid" else 3}
        )


@dataclass(frozen=True)
class SharesCase(Case):
    last: str = "contributions"

    def workload(self):
        return Shares(replace(self, last="identity"))

    @property
    def targets(self):
        return {"library": 1}


def case(sizes, rows, kind=Case, **options):
    return kind(tuple(map(int, sizes.split("-"))), rows, **options)


def onnx_case(path, rows):
    model = fn.from_onnx(path)
    # The bound takes these for a chain, so it is rough for a model with branches.
    widths = [node.width for node in model.graph.nodes if node.op == "dense"]
    sizes = (model.n_inputs, *(widths or [model.n_outputs]))
    return OnnxCase(sizes, rows, model.dtype.name, path=str(path.resolve()))


def dense():
    rows_by_shape = {
        "1-1": [1, 1_000_000],
        "3-1": [1, 100, 10_000, 10_000_000],
        "16-1": [10_000],
        "30-1": [2_000_000],
        "64-1": [1],
        "100-1": [1000],
        "768-1": [100_000],
        "4096-1": [1, 1000],
        "64-10": [100_000],
        "8-16-16-1": [100_000],
        "16-64-64-1": [1, 32, 1000, 100_000],
        "21-50-7": [1, 10, 10_000],
        "784-128-10": [1, 10_000],
        "1024-1024": [1, 1024],
    }
    return [case(sizes, rows) for sizes, counts in rows_by_shape.items() for rows in counts]


def heads():
    rows_by_shape = {
        "60-4": [50_000],
        "75-5": [50_000],
        "64-10": [1000],
        "384-6": [1, 20_000, 200_000],
        "768-2": [100],
        "768-10": [1, 100_000],
        "768-20": [5000],
        "1057-15": [1, 7001],
        "2233-3": [7001],
        "4096-24": [1, 2000],
    }
    return [
        case(sizes, rows, last="identity" if sizes == "1057-15" else "softmax")
        for sizes, counts in rows_by_shape.items()
        for rows in counts
    ]


def tiny():
    shapes = {
        "8-16-16-1": "relu",
        "4-12-12-2": "tanh",
        "10-8-1": "relu",
        "2-24-3": "relu",
        "2-64-1": "relu",
    }
    networks = [case(sizes, 100_000, hidden=name) for sizes, name in shapes.items()]
    neurons = [("1-1", 18_411), ("2-1", 3000), ("5-1", 50_000), ("11-1", 5000)]
    layers = [("2-3", 20_000), ("6-2", 10_000), ("4-4", 30_000)]
    return networks + [case(sizes, rows, last="identity") for sizes, rows in neurons + layers]


def lone():
    shapes = [("30-1", 1), ("16-64-64-1", 1), ("768-10", 1), ("784-128-10", 1), ("768-10", 64)]
    return [case(sizes, rows, lone=True) for sizes, rows in shapes]


def activations():
    return [
        case("20-50-10", 10_000, hidden="relu" if "softmax" in name else name, last=name)
        for name in ACTIVATIONS
    ]


def inputs():
    return [
        case("10-1", 1, form="list"),
        case("16-64-64-1", 1, form="list"),
        case("10-1", 1, form="dict"),
        case("784-1", 20_000, form="uint8"),
        case("784-10", 20_000, form="uint8"),
        case("50-1", 200_000, form="int8"),
        case("384-1", 50_000, form="float16"),
        case("20-1", 1_000_000, form="pandas"),
        case("20-1", 1_000_000, form="polars"),
        case("50000-1", 50_000, form="csr"),
        case("50000-10", 50_000, form="csr"),
        case("7-1", 10_000, form="fortran"),
        case("30-1", 1_000_000, form="fortran"),
        case("21-50-7", 100_000, form="fortran"),
    ]


def imported():
    pipelines = [case("30-1", rows, PipelineCase, dtype="float64") for rows in (1, 100_000)]
    return [*pipelines, case("784-300-50", 0, LoadCase)]


def explaining():
    shapes = [("7-1", 100), ("3-1", 100_000), ("50-1", 1_000_000), ("21-7", 10_000)]
    return [case(sizes, rows, SharesCase) for sizes, rows in shapes]


def fits():
    shapes = [("50-1", 500_000), ("50-1", 1000), ("2000-1", 1000), ("2000-1", 10_000)]
    fit = partial(case, kind=FitCase, dtype="float64")
    return [
        *(
            fit(sizes, rows, last=last, form=form)
            for last, (sizes, rows) in product(("identity", "sigmoid"), shapes)
            for form in ("array", "correlated")
        ),
        *(fit(sizes, rows, last="step") for sizes, rows in shapes[:3]),
        *(fit("50-64-64-1", 500_000, dtype="float32", batch=batch) for batch in (32, 200)),
        fit("50-64-64-1", 500_000, batch=200),
        fit("2000-64-64-1", 1000, dtype="float32", batch=200),
    ]


def random_shapes(seed, count):
    rng = random.Random(seed)

    def width(most):
        return round(most ** rng.random())

    for _ in range(count):
        depth = rng.choice([0, 0, 1, 1, 2])
        sizes = (
            width(4096 if depth == 0 else 300),
            *(3 + width(300) for _ in range(depth)),
            rng.choice([1, 1 + width(50)]),
        )
        shape = Case(sizes, 1, rng.choice(["float32", "float64"]))
        most_rows = min(10**7, 5 * 10**7 // sum(sizes), 10**9 // shape.weights)
        yield replace(
            shape,
            rows=1 if rng.random() < 0.2 else width(most_rows),
            hidden=rng.choice(["relu", "relu", "tanh", "gelu", "silu"]),
            last=rng.choice(["identity", "sigmoid" if sizes[-1] == 1 else "softmax"]),
        )


def quick():
    return [
        case("64-1", 1),
        case("16-64-64-1", 1),
        case("16-64-64-1", 1, lone=True),
        case("784-128-10", 1),
        case("30-1", 1, PipelineCase, dtype="float64"),
        case("16-64-64-1", 32, dtype="float64"),
        case("3-1", 10_000),
        case("5-1", 50_000, last="identity"),
        case("1-1", 18_411, last="identity"),
        case("13-1", 10_000, dtype="float64"),
        case("100-1", 1000),
        case("30-1", 2_000_000),
        case("8-16-16-1", 100_000, hidden="tanh"),
        case("16-64-64-1", 100_000),
        case("21-50-7", 10_000, dtype="float64", last="softmax"),
        case("768-10", 5000, last="softmax"),
        case("784-128-10", 10_000),
        case("1024-1024", 1024),
        case("784-1", 20_000, form="uint8"),
        case("20-1", 1_000_000, form="polars"),
    ]


SUITES = {
    "quick": quick,
    "dense": dense,
    "heads": heads,
    "tiny": tiny,
    "lone": lone,
    "activations": activations,
    "inputs": inputs,
    "imported": imported,
    "fits": fits,
    "explaining": explaining,
}
