"""Builds the extension: one kernel source for each instruction set and dtype, and the engine.

Where no extension can be built the package installs without one, unless
FASTNEURON_REQUIRE_EXTENSION=1, which release builds set.
"""

import os
import sys
import sysconfig
from importlib import import_module
from pathlib import Path

import numpy
from Cython import Tempita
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

# A universal2 build compiles each file for both of the Mac's architectures.
TARGET = (sys.platform == "darwin" and os.environ.get("ARCHFLAGS")) or PLATFORM
X86 = any(name in TARGET for name in ("x86_64", "amd64", "universal2"))
ARM = any(name in TARGET for name in ("aarch64", "arm64", "universal2"))
IS_X86 = "defined(__x86_64__) || defined(_M_X64)"
IS_ARM = "defined(__aarch64__) || defined(_M_ARM64)"


def for_x86(flags):
    return [word for flag in flags for word in ("-Xarch_x86_64", flag)] if ARM else flags


# Each has its compiler flags, and the architecture outside which its module stays empty.
INSTRUCTION_SETS = {"portable": ([], "1")}
if X86:
    INSTRUCTION_SETS["avx2"] = (["/arch:AVX2"] if MSVC else for_x86(AVX2), IS_X86)
    INSTRUCTION_SETS["avx512"] = (["/arch:AVX512"] if MSVC else for_x86(AVX512), IS_X86)
if ARM:
    INSTRUCTION_SETS["neon"] = ([], IS_ARM)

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
    paths = {"build_dir": str(GENERATED), "include_path": ["src", str(GENERATED)]}
    return cythonize(extensions, compiler_directives=DIRECTIVES, **paths)


def write_if_changed(path, text):
    """Or everything would be compiled again."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


def table_of_ops():
    """Without importing the package, which would look for the extension."""
    sys.path.append(str(PACKAGE))
    try:
        return import_module("graph.ops").OPS
    finally:
        sys.path.pop()


def engine_modules():
    return translate(
        [
            Extension(
                f"fastneuron.runtime.{source.stem}",
                [source.as_posix()],
                include_dirs=[numpy.get_include(), str(source.parent)],
                define_macros=[("NPY_NO_DEPRECATED_API", "NPY_1_7_API_VERSION")],
                depends=[str(source.parent / "system.h")],
                extra_compile_args=FLAGS,
            )
            for source in sorted((PACKAGE / "runtime").glob("*.pyx"))
        ]
    )


def kernel_modules():
    kernels = PACKAGE / "kernels"
    loops = Tempita.sub((kernels / "loops.pxi.in").read_text(), ops=table_of_ops())
    write_if_changed(GENERATED / "loops.pxi", loops)
    [kernel] = translate([Extension("fastneuron.kernels.kernel", [str(kernels / "kernel.pyx")])])
    body = Path(kernel.sources[0])
    for instruction_set, (flags, condition) in INSTRUCTION_SETS.items():
        for bits in (32, 64):
            name = f"{instruction_set}_{bits}"
            wrapper = body.with_name(f"{name}.c")
            text = (
                f'#define REAL_BITS {bits}\n#define SIMD_HEADER "{instruction_set}.h"\n'
                f"#define CYTHON_INLINE {ALWAYS_INLINE}\n"
                f"#define PyInit_kernel PyInit_{name}\n"
                f'#if {condition}\n#include "{body.name}"\n#endif\n'
            )
            write_if_changed(wrapper, text)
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
