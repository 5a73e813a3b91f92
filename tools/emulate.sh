#!/usr/bin/env bash
# Runs the tests on emulated processors: Arm with NEON, x86-64 with only AVX2, and one without AVX.
# Needs x86-64 Debian with qemu-user and gcc-aarch64-linux-gnu, and fastneuron installed with its
# test extra in the current environment.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/arm
sysroot=$work/sysroot

if [ ! -d "$sysroot" ]; then
    mkdir -p "$work/apt/lists/partial" "$work/apt/archives/partial"
    touch "$work/apt/status"
    apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=1
        -o "Dir::State=$work/apt" -o "Dir::State::status=$work/apt/status" -o "Dir::Cache=$work/apt")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends python3 libpython3-dev libstdc++6
    for package in "$work"/apt/archives/*.deb; do dpkg-deb -x "$package" "$sysroot"; done
fi
version=$(basename "$(readlink "$sysroot/usr/bin/python3")" | tr -dc '0-9.')
pip install --quiet --target "$work/site" --upgrade --only-binary :all: --python-version "$version" \
    --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 numpy scipy mpmath pytest

pip install --quiet setuptools Cython
FASTNEURON_REQUIRE_EXTENSION=1 _PYTHON_HOST_PLATFORM=linux-aarch64 \
    CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" SETUPTOOLS_EXT_SUFFIX=.so \
    CFLAGS="-DNDEBUG -I$sysroot/usr/include/python$version -idirafter $sysroot/usr/include" \
    python setup.py --quiet build --build-lib "$work/site" --build-temp "$work/objects"

arm() { PYTHONPATH=$work/site qemu-aarch64 -L "$sysroot" "$sysroot/usr/bin/python3" -s "$@"; }
x86() { qemu-x86_64 -U OPENBLAS_CORETYPE -cpu "$1" "$(python -c 'import sys; print(sys.executable)')" "${@:2}" 2>/dev/null; }
expect() { echo "$1"; [ "$1" = "$2" ] || { echo "expected $2" >&2; exit 1; }; }

native=$(python tests/fingerprint.py | cut -d' ' -f2)
expect "$(arm tests/fingerprint.py)" "neon $native"
expect "$(x86 Haswell tests/fingerprint.py)" "avx2 $native"
expect "$(x86 Nehalem tests/fingerprint.py)" "$(FASTNEURON_BACKEND=portable python tests/fingerprint.py)"
arm -m pytest -q -p no:cacheprovider -k "not portable" \
    tests/test_{kernels,activations,graph,models,errors}.py
