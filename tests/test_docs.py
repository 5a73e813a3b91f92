"""Runs the manual. A comment after a print is what it must print."""

import importlib.util
import re
import runpy
from pathlib import Path

import pytest
from helpers import ROOT

import fastneuron as fn

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    from matplotlib import pyplot

    monkeypatch.chdir(tmp_path)
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_code_blocks(page, capsys):
    names = {}
    for code in blocks(page, "python"):
        if "torch" in code and not importlib.util.find_spec("torch"):
            continue
        exec(compile(code, page.name, "exec"), names)
        printed = capsys.readouterr().out
        if promised := re.findall(r"print\(.*\)  # (.*)", code):
            assert printed.splitlines() == promised
        else:
            assert printed in ["", *blocks(page, "text")]


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
def test_examples(script, capsys):
    runpy.run_path(str(script), run_name="__main__")
    assert capsys.readouterr().out or list(Path().iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or f"# {anchor.replace('-', ' ')}\n" in target.read_text("utf-8").lower()


def test_the_reference_has_every_public_name():
    text = (ROOT / "docs/api.md").read_text("utf-8")
    names = [*fn.__all__, *fn.plot.__all__, *fn.geometry.__all__]
    assert [name for name in names if name.lower() not in text.lower()] == []
