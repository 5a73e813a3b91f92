#!/usr/bin/env bash
# Builds the sdist and manylinux wheels into dist/, then tries each way to install, in clean
# environments outside the checkout. PYTHONS lists the interpreters that get a wheel.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH FASTNEURON_REQUIRE_EXTENSION

fresh() {  # an interpreter, then what pip should install
    rm -rf environment
    "$1" -m venv environment
    environment/bin/pip install --quiet --no-cache-dir "${@:2}"
}
main_job() {  # what was installed, and a pattern for the back end that it should have
    environment/bin/pip install --quiet scikit-learn
    environment/bin/python "$root/examples/score_real_data.py" >report 2>/dev/null
    echo "$1: $(grep -E "Back end: ($2)" report)"
    grep -qE "Back end: ($2)" report
}
core_tests() {
    environment/bin/pip install --quiet pytest mpmath scipy threadpoolctl "$@"
    environment/bin/python -m pytest -q -p no:cacheprovider \
        "$root"/tests/test_{kernels,activations,models,errors,backend,arrays,sparse,storage,server}.py |
        tail -n 5
}

pip install --quiet build auditwheel patchelf
python -m build --sdist --outdir "$root/dist" "$root" >/dev/null 2>&1
sdist=$(ls -t "$root"/dist/*.tar.gz | head -n 1)
compiled="avx512|avx2|neon"

for python in ${PYTHONS:-python}; do
    rm -rf built repaired
    fresh "$python" pip
    FASTNEURON_REQUIRE_EXTENSION=1 environment/bin/pip wheel --quiet --no-cache-dir --no-deps \
        --wheel-dir built "$sdist"
    auditwheel repair --strip --wheel-dir repaired built/*.whl 2>/dev/null
    wheel=$(ls repaired/*.whl)
    cp "$wheel" "$root/dist"
    echo "$(basename "$wheel"): $(stat -c %s "$wheel") bytes"
    [ "$(stat -c %s "$wheel")" -lt 3000000 ]
    fresh "$python" "$wheel"
    environment/bin/python -W error -c 'import sys, sysconfig, fastneuron
fastneuron.fit([1, 2], [3, 4]).model(1)
assert not sysconfig.get_config_var("Py_GIL_DISABLED") or not sys._is_gil_enabled()'
    main_job wheel "$compiled"
    core_tests
    if environment/bin/python -c 'import sys; sys.exit(sys.version_info >= (3, 12))'; then
        echo "with the oldest NumPy:"
        core_tests "numpy==1.26.0"
    fi
done

fresh python "$sdist"
main_job sdist "$compiled"
fresh python "git+file://$root"
main_job "git URL" "$compiled"
CC=/no/compiler fresh python "$sdist"
main_job "no compiler" python
