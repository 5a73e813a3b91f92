import os
import shutil
from pathlib import Path

import pytest
from helpers import output_of, run_python

import fastneuron as fn
from fastneuron.runtime.threads import usable_cores

SHOW = "import fastneuron as fn; print(fn.info().{})"


def test_the_extension_is_built():
    assert "portable" in fn.info().available


@pytest.mark.parametrize("name", fn.info().available)
def test_a_back_end_can_be_forced(name):
    assert output_of(SHOW.format("backend"), FASTNEURON_BACKEND=name) == name


def test_a_back_end_that_cannot_run_is_an_error():
    missing = "avx2" if "neon" in fn.info().available else "neon"
    error = run_python("import fastneuron", FASTNEURON_BACKEND=missing).stderr
    assert f"'{missing}', which cannot run here" in error and "portable" in error


def test_the_fallback_takes_over_with_one_warning(tmp_path):
    binaries = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(fn.__file__).parent, tmp_path / "fastneuron", ignore=binaries)
    code = (
        "import fastneuron as fn; print(fn.info().backend, fn.Neuron(2, 1)(3), fn.Neuron([1])([4]))"
    )
    done = run_python(code, PYTHONPATH=str(tmp_path), FASTNEURON_BACKEND="")
    assert done.stdout.split() == ["python", "7.0", "4.0"]
    assert done.stderr.count("without its compiled extension") == 1


@pytest.mark.parametrize(
    ("own", "shared", "expected"), [("5", "1", "5"), ("", "1", "1"), ("", "1,4", "1")]
)
def test_thread_count_from_the_environment(own, shared, expected):
    settings = {"FASTNEURON_NUM_THREADS": own, "OMP_NUM_THREADS": shared}
    assert output_of(SHOW.format("threads"), **settings) == expected


def test_a_bad_thread_count_is_named():
    assert "not 'many'" in run_python("import fastneuron", FASTNEURON_NUM_THREADS="many").stderr


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, 8),
        ("0::/pod/app", {"pod/cpu.max": "200000 100000", "pod/app/cpu.max": "max 100000"}, 2),
        ("3:cpu,cpuacct:/docker/x", {"cpu,cpuacct/cpu.cfs_quota_us": "50000"}, 1),
        ("3:cpu,cpuacct:/", {"cpu,cpuacct/cpu.cfs_quota_us": "-1"}, 8),
    ],
)
def test_container_quota(tmp_path, monkeypatch, membership, files, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(8), raising=False)
    files = files | {"own": membership, "cpu,cpuacct/cpu.cfs_period_us": "100000"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert usable_cores(str(tmp_path), str(tmp_path / "own")) == expected


@pytest.mark.parametrize("lost", ["_32", ""])
def test_a_build_without_its_vector_kernel_says_so(tmp_path, lost):
    best, second, *_ = fn.info().available
    if best == "portable":
        pytest.skip("this processor has no vector kernel")
    kernels = shutil.ignore_patterns(f"{best}{lost}*")
    shutil.copytree(Path(fn.__file__).parent, tmp_path / "fastneuron", ignore=kernels)
    done = run_python(SHOW.format("backend"), PYTHONPATH=str(tmp_path), FASTNEURON_BACKEND="")
    assert done.stdout.strip() == second
    assert f"has {best}, but fastneuron was built without" in done.stderr
