"""Time fastneuron against other libraries, each in its own process."""

import argparse
import json
import sys
import time
from dataclasses import replace
from importlib import metadata
from itertools import product
from pathlib import Path

import cpuinfo

import fastneuron as fn
from fastneuron.runtime.threads import usable_cores

from . import cases, report, runner, server

PACKAGES = ("numpy", "numba", "onnxruntime", "openvino", "torch", "jax", "scikit-learn", "polars")


def count(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def sizes(text):
    _inputs, _outputs, *_ = layers = tuple(map(count, text.split("-")))
    return layers


def parse():
    parser = argparse.ArgumentParser("./run bench", description=__doc__)
    add = parser.add_argument
    add("--suite", nargs="+", choices=[*cases.SUITES, "all"], default=[], help="default: quick")
    add("--sizes", nargs="+", type=sizes, default=[], help="your own layers, such as 21-50-7")
    add("--onnx", nargs="+", type=Path, default=[], help="your own ONNX files")
    add("--rows", nargs="+", type=count, default=[1, 10_000], help="for --sizes and --onnx")
    add("--hidden", choices=cases.ACTIVATIONS[:-2], default="relu", help="for --sizes")
    add("--last", choices=cases.ACTIVATIONS, default="sigmoid", help="for --sizes")
    add("--form", choices=cases.FORMS, default="array", help="for --sizes")
    add("--random", type=count, metavar="COUNT", help="draw this many random shapes")
    add("--seed", type=int, default=0, help="for --random")
    add("--dtype", nargs="+", choices=["float32", "float64"], help="default: each case's own")
    add("--threads", nargs="+", type=count, default=[usable_cores()], help="default: all")
    add("--match", default="", help="keep the cases with this text in their name")
    add("--peers", nargs="*", choices=runner.PEERS, default=runner.PEERS)
    add("--avx2", action="store_true", help="hide AVX-512 from everyone (Linux)")
    add("--seconds", type=float, default=0.05, help="for each timing")
    add("--output", type=Path, help="the JSON file; the chart goes beside it")
    add("--server", action="store_true", help="time how fastneuron behaves as a guest instead")
    add("--compare", nargs=2, type=Path, metavar=("BEFORE", "AFTER"), help="two saved runs")
    options = parser.parse_args()
    if options.sizes and options.form in ("list", "dict") and options.rows != [1]:
        parser.error(f"--form {options.form} is one row, so add --rows 1")
    if "softmax" in options.last and any(layers[-1] == 1 for layers in options.sizes):
        parser.error(f"{options.last} needs several outputs")
    return parser, options


def choose(options):
    suites = options.suite or ["quick"] * (not (options.sizes or options.random or options.onnx))
    suites = list(cases.SUITES)[1:] if "all" in suites else suites
    chosen = [case for suite in suites for case in cases.SUITES[suite]()]
    chosen += cases.random_shapes(options.seed, options.random or 0)
    for layers, rows in product(options.sizes, options.rows):
        chosen.append(
            cases.Case(layers, rows, "float32", options.hidden, options.last, options.form)
        )
    chosen += [cases.onnx_case(*each) for each in product(options.onnx, options.rows)]
    varied = (
        replace(case, threads=threads, dtype=dtype or case.dtype)
        for threads, dtype, case in product(options.threads, options.dtype or [None], chosen)
    )
    return list(dict.fromkeys(case for case in varied if options.match in case.name))


def main():
    parser, options = parse()
    if options.compare:
        print(
            *report.comparison(*(json.loads(path.read_text()) for path in options.compare)),
            sep="\n",
        )
        return 0
    if options.server:
        for line in server.report():
            print(line, flush=True)
        return 0
    chosen, entries = choose(options), []
    if not chosen:
        parser.error(f"no case has {options.match!r} in its name")
    backend = "avx2" if options.avx2 else fn.info().backend
    machine = f"{cpuinfo.get_cpu_info().get('brand_raw')}, {usable_cores()} cores, {backend}"
    versions = {d.name: d.version for d in metadata.distributions() if d.name.lower() in PACKAGES}
    saved = {"machine": machine, "versions": versions, "cases": entries}
    path = options.output or Path(time.strftime("bench-results/%Y%m%d-%H%M%S.json"))
    path.parent.mkdir(parents=True, exist_ok=True)

    def progress(text):
        if sys.stderr.isatty():
            print(f"\033[K{text}\r", end="", file=sys.stderr, flush=True)

    print(machine, f"{'':8}{report.HEADING}", sep="\n", flush=True)
    for case, results in runner.run(chosen, options.peers, options.avx2, options.seconds, progress):
        entries.append(report.judge(case, results))
        progress("")
        print(f"{len(entries):3}/{len(chosen):<4}{report.line(entries[-1])}", flush=True)
        path.write_text(json.dumps(saved, indent=1))
    report.draw(saved, path.with_suffix(".png"))
    print(report.summary(entries), f"Saved {path} and {path.with_suffix('.png')}", sep="\n")
    return any(entry["verdict"] == "failed" for entry in entries)


if __name__ == "__main__":
    sys.exit(main())
