#!/usr/bin/env bash
# Runs the tests on a build with AddressSanitizer and UBSan. Needs GCC, and the test extra in the
# current environment.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/sanitized
flags="-fsanitize=address,undefined -fno-sanitize-recover=all"

pip install --quiet setuptools Cython
FASTNEURON_REQUIRE_EXTENSION=1 CC=gcc CFLAGS="$flags" LDFLAGS="$flags" \
    python setup.py --quiet build --build-lib "$work/site" --build-temp "$work/objects"

# Python keeps memory until it exits, so leaks have a test of their own.
PYTHONPATH=$work/site PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
    LD_PRELOAD="$(gcc -print-file-name=libasan.so) $(gcc -print-file-name=libstdc++.so)" \
    python -m pytest -q --capture=sys "$@"
