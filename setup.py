"""Builds the extension: one kernel source for each instruction set and dtype, and the engine.

Where no extension can be built the package installs without one, unless
FASTNEURON_REQUIRE_EXTENSION=1, which release builds set.
"""

import os
import sysconfig
from pathlib import Path

import numpy
from Cython.Build import cythonize
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

PACKAGE = Path("src/fastneuron")
GENERATED = Path("build/generated")
REQUIRED = os.environ.get("FASTNEURON_REQUIRE_EXTENSION") == "1"
PLATFORM = sysconfig.get_platform()
MSVC = PLATFORM.startswith("win")

# Results must not depend on the compiler, so it may not fuse or reorder arithmetic.
FLAGS = (
    ["/O2", "/fp:precise", "/std:c11"]
    if MSVC
    else ["-O3", "-g0", "-ffp-contract=off", "-Wno-sign-compare", "-Wno-unused-variable"]
)
KERNEL_FLAGS = (
    ["/Zc:preprocessor"]
    if MSVC
    else [
        "-fno-math-errno",
        "-fno-trapping-math",
        "-fno-wrapv",
    ]
)
ALWAYS_INLINE = "__forceinline" if MSVC else "inline __attribute__((always_inline))"
AVX2 = ["-mavx2", "-mfma", "-mf16c"]
AVX512 = [*AVX2, "-mavx512f", "-mavx512dq", "-mavx512bw", "-mavx512vl"]

INSTRUCTION_SETS = {"portable": []}
if PLATFORM.endswith(("x86_64", "amd64")):
    INSTRUCTION_SETS["avx2"] = ["/arch:AVX2"] if MSVC else AVX2
    INSTRUCTION_SETS["avx512"] = ["/arch:AVX512"] if MSVC else AVX512
elif PLATFORM.endswith(("aarch64", "arm64")):
    INSTRUCTION_SETS["neon"] = []

DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "cdivision": True,
    "initializedcheck": False,
    "auto_pickle": False,
    "freethreading_compatible": True,
}


def translate(extensions):
    return cythonize(
        extensions, build_dir=str(GENERATED), include_path=["src"], compiler_directives=DIRECTIVES
    )


def engine_modules():
    return translate(
        [
            Extension(
                f"fastneuron.native.{source.stem}",
                [source.as_posix()],
                include_dirs=[numpy.get_include(), str(source.parent)],
                define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
                extra_compile_args=FLAGS,
            )
            for source in sorted((PACKAGE / "native").glob("*.pyx"))
        ]
    )


def kernel_modules():
    kernels = PACKAGE / "kernels"
    [kernel] = translate([Extension("fastneuron.kernels.kernel", [str(kernels / "kernel.pyx")])])
    body = Path(kernel.sources[0])
    for instruction_set, flags in INSTRUCTION_SETS.items():
        for bits in (32, 64):
            name = f"{instruction_set}_{bits}"
            wrapper = body.with_name(f"{name}.c")
            text = (
                f'#define REAL_BITS {bits}\n#define SIMD_HEADER "{instruction_set}.h"\n'
                f"#define CYTHON_INLINE {ALWAYS_INLINE}\n"
                f'#define PyInit_kernel PyInit_{name}\n#include "{body.name}"\n'
            )
            if not wrapper.exists() or wrapper.read_text() != text:
                wrapper.write_text(text)
            yield Extension(
                f"fastneuron.kernels.{name}",
                [wrapper.as_posix()],
                include_dirs=[str(kernels), str(kernels / "simd")],
                depends=[body.as_posix(), *map(Path.as_posix, kernels.glob("simd/*.h"))],
                extra_compile_args=FLAGS + KERNEL_FLAGS + flags,
            )


class ParallelBuild(build_ext):
    def finalize_options(self):
        super().finalize_options()
        self.parallel = self.parallel or os.cpu_count()
        for extension in self.extensions:  # here, since cythonize drops this setting
            extension.optional = not REQUIRED


setup(ext_modules=[*kernel_modules(), *engine_modules()], cmdclass={"build_ext": ParallelBuild})
