#!/usr/bin/env bash
# Compiles every module for macOS and Windows with Zig's Clang, without linking or running it.
# With OLD_CC set, such as to GCC 9, it also builds with that compiler and compares the bits.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/compilers
pip install --quiet setuptools Cython ziglang

CC=${OLD_CC:-cc} LDSHARED="${OLD_CC:-cc} -shared" FASTNEURON_REQUIRE_EXTENSION=1 \
    python setup.py --quiet build --build-lib "$work/site" --build-temp "$work/objects"
for backend in $(python -c 'import fastneuron; print(*fastneuron.info().available[:-1])'); do
    export FASTNEURON_BACKEND=$backend
    [ "$(PYTHONPATH=$work/site python tests/fingerprint.py)" = "$(python tests/fingerprint.py)" ]
done
unset FASTNEURON_BACKEND
PYTHONPATH=$work/site python -m pytest -q tests/test_{kernels,activations,backend}.py

# This Python's headers stand in for the target's, less what only Linux has.
rm -rf "$work/python"
cp -r "$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')" "$work/python"
sed -i '/HAVE_ALLOCA_H\|HAVE_CRYPT_H\|HAVE_SYS_SELECT_H\|HAVE_PTHREAD_H/d' "$work/python/pyconfig.h"
sed -i 's/^#ifdef HAVE_PTHREAD_H/#ifndef _WIN32/' "$work/python/cpython/pythread.h"
printf '#define __LITTLE_ENDIAN 1234\n#define __BIG_ENDIAN 4321\n#define __BYTE_ORDER 1234\n' \
    >"$work/python/endian.h"
generated=build/generated/src/fastneuron
avx2="-mavx2 -mfma -mf16c"

compile() {  # the target, a source, then flags
    python -m ziglang cc -target "$1" -c "$2" -o "$work/module.o" -O1 -w -DNDEBUG "${@:3}" \
        -I "$work/python" -I "$(python -c 'import numpy; print(numpy.get_include())')" \
        -I src/fastneuron/runtime -I src/fastneuron/kernels -I src/fastneuron/kernels/simd
}
for target in {x86_64,aarch64}-{macos,windows-gnu}; do
    own=(-include pthread.h)
    [[ $target == *macos ]] || own=(-DNT_THREADS -DMS_WINDOWS -DSIZEOF_PID_T=8)
    for source in "$generated"/runtime/*.c; do compile "$target" "$source" "${own[@]}"; done
    sets=(portable neon)
    [[ $target == aarch64* ]] || sets=(portable "avx2 $avx2" "avx512 -mcpu=x86_64_v4")
    for set in "${sets[@]}"; do
        read -r name flags <<<"$set"
        for bits in 32 64; do
            # shellcheck disable=SC2086
            compile "$target" "$generated/kernels/kernel.c" "${own[@]}" $flags \
                -DREAL_BITS=$bits -DSIMD_HEADER="\"$name.h\""
        done
    done
    echo "$target compiles"
done
