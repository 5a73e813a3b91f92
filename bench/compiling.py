"""Builds the benchmark's own Cython modules."""

from pathlib import Path

from Cython.Build import cythonize
from setuptools import Distribution, Extension

ROOT = Path(__file__).parent.parent


def build(name, variant="", **options):
    """Compile NAME.pyx unless it is up to date, and return the folder to import it from."""
    folder = str(ROOT / "build/bench" / name / variant)
    extension = Extension(name, [str(ROOT / f"bench/{name}.pyx")], **options)
    modules = cythonize([extension], build_dir=folder, include_path=[str(ROOT / "src")], quiet=True)
    command = Distribution({"ext_modules": modules}).get_command_obj("build_ext")
    command.build_lib = command.build_temp = folder
    command.ensure_finalized()
    command.run()
    return folder
