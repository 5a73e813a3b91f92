"""Run the code in docs/tour.md, and save its pictures in the current folder."""

import re
from pathlib import Path

from matplotlib import pyplot

NAMES = ("threshold", "activations", "graph", "learning", "xor", "losses")

pyplot.switch_backend("agg")
pyplot.rcParams["figure.figsize"] = (4.6, 3.4)
tour = (Path(__file__).parent.parent / "docs/tour.md").read_text("utf-8")
exec("\n".join(re.findall(r"```python\n(.*?)```", tour, re.DOTALL)))
for name, number in zip(NAMES, pyplot.get_fignums(), strict=True):
    pyplot.figure(number).savefig(f"{name}.png", dpi=90)
