"""Ratios and verdicts, as text and as a chart."""

NEAR_BOUND, FLOOR = 0.85, 0.95
HEADING = (
    f"{'case':47}{'ours':>9}{'spread':>7}  {'fastest library':25}{'ratio':>8}{'Numba':>8}"
    f"{'of bound':>10}"
    "  target"
)


def duration(seconds):
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6), ("ns", 1e-9)):
        if seconds >= size * 0.9995 or unit == "ns":
            return f"{seconds / size:.3g} {unit}"


def judge(case, results):
    """One case's entry in a saved run."""
    entry = {"name": case.name, "targets": case.targets, "results": results}
    times = {name: result["seconds"] for name, result in results.items() if "seconds" in result}
    if "fastneuron" not in times:
        return entry | {"verdict": "failed", "ratios": {}}
    ours, bound = times.pop("fastneuron"), times.pop("bound", 0)
    times.pop("fallback", None)
    ratios = {name: seconds / ours for name, seconds in times.items()}
    short = [
        ratio
        for name, ratio in ratios.items()
        if ratio < case.targets.get(name, case.targets["library"])
    ]
    verdict = "holds" if ratios else "no peer"
    if short:
        verdict = "at bound" if bound / ours >= NEAR_BOUND else "missed"
        verdict = "under the floor" if min(short) < FLOOR else verdict
    if worse_than(results):
        verdict = "missed"
    library = min((name for name in ratios if name != "numba"), key=ratios.get, default=None)
    return entry | {"ratios": ratios, "library": library, "share": bound / ours, "verdict": verdict}


def worse_than(results):
    """The peers whose fit reached a clearly lower loss than ours."""
    ours = results["fastneuron"]
    return [
        name
        for name, result in results.items()
        if "loss" in result and ours["loss"] > result["loss"] * (1 + ours["slack"])
    ]


def line(entry):
    results, ratios = entry["results"], entry["ratios"]
    notes = [f"{name}: {result['error']}" for name, result in results.items() if "error" in result]
    text = f"{entry['name']:47}"
    if entry["verdict"] != "failed":
        library, ours = entry["library"], results["fastneuron"]
        best = results.get(library, {})
        peer = f"{library} {best['threads']}t {duration(best['seconds'])}" if library else ""
        shown = "".join(
            f"{ratios[n]:7.2f}x" if n in ratios else " " * 8 for n in (library, "numba")
        )
        share = f"{entry['share']:.0%} {results['bound']['cause'][:3]}" if entry["share"] else ""
        wanted = "/".join(f"{target}x" for target in entry["targets"].values())
        text += f"{duration(ours['seconds']):>9}{ours['spread']:7.0%}  {peer:25}{shown}{share:>10}"
        text += f"  {wanted} {entry['verdict']}"
        if "loss" in ours and library:
            text += f"; loss {ours['loss']:.7g} against {results[library]['loss']:.7g}"
        if "seconds" in results.get("fallback", {}):
            text += f"; fallback {duration(results['fallback']['seconds'])}"
    return "\n    ".join([text, *notes])


def summary(entries):
    verdicts = [entry["verdict"] for entry in entries]
    counts = ", ".join(f"{verdicts.count(verdict)} {verdict}" for verdict in sorted(set(verdicts)))
    skipped = {
        f"Skipped {name}: {result['skipped']}"
        for entry in entries
        for name, result in entry["results"].items()
        if "skipped" in result
    }
    return "\n".join([f"{len(entries)} cases: {counts}", *sorted(skipped)])


def comparison(before, after):
    earlier = {entry["name"]: entry for entry in before["cases"] if entry.get("library")}
    yield f"{'case':47}{'before':>10}{'after':>10}{'speed-up':>10}   ratio to the fastest library"
    for new in after["cases"]:
        if new.get("library") and (old := earlier.get(new["name"])):
            was, now = (entry["results"]["fastneuron"]["seconds"] for entry in (old, new))
            ratios = " -> ".join(
                f"{entry['ratios'][entry['library']]:.2f}x" for entry in (old, new)
            )
            times = f"{duration(was):>10}{duration(now):>10}"
            yield f"{new['name']:47}{times}{was / now:9.2f}x   {ratios}"


def draw(run, path):
    from matplotlib.figure import Figure

    entries = [entry for entry in run["cases"] if entry.get("library")]
    figure = Figure(figsize=(9, 1.3 + 0.34 * len(entries)), layout="constrained")
    axes = figure.subplots()
    for offset, label, colour in ((-0.2, "fastest library", "#2a6fb0"), (0.2, "Numba", "#e0a030")):
        peers = [entry["library"] if offset < 0 else "numba" for entry in entries]
        shown = [
            (i, e["ratios"][p], p)
            for i, (e, p) in enumerate(zip(entries, peers, strict=True))
            if p in e["ratios"]
        ]
        places, widths = [i + offset for i, _, _ in shown], [ratio - 1 for _, ratio, _ in shown]
        bars = axes.barh(places, widths, 0.38, left=1, color=colour, label=label)
        texts = [f"{ratio:.1f}x {peer if offset < 0 else ''}" for _, ratio, peer in shown]
        axes.bar_label(bars, texts, padding=3, fontsize=7)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}x")
    axes.margins(x=0.15, y=0.01)
    axes.set_xlim(left=min(axes.get_xlim()[0], 0.5))  # so that a loss would show
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(range(len(entries)), [entry["name"] for entry in entries], fontsize=8)
    axes.invert_yaxis()
    axes.set(xlabel="the peer's time ÷ fastneuron's", title=run["machine"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower right", ncols=2, frameon=False)
    figure.savefig(path, dpi=110)
