"""The .npz archive around a model file, read without believing the sizes that it declares."""

import io
import math
import os
import struct
import zipfile
from typing import Any, BinaryIO

import numpy as np

from ..checks import Array
from ..graph.limits import MAX_LAYERS, MAX_NODES, MAX_WEIGHTS, check_limit
from ..graph.node import Weights
from ..graph.scaling import NEUTRAL, Scaling
from .files import MAX_FILE_BYTES, PathLike, replacing

HEADER = "fastneuron"
MAX_DIRECTORY_BYTES = 100 * (MAX_NODES + MAX_LAYERS)


class Refusal(ValueError):
    """A reason not to load a file, other than damage."""


def write_archive(path: PathLike, header: bytes, arrays: dict[str, Array]) -> None:
    with replacing(path) as file:
        members: dict[str, Any] = {HEADER: np.frombuffer(header, np.uint8)} | arrays
        np.savez(file, **members)
        check_limit(file.tell(), MAX_FILE_BYTES, "bytes")


class Archive:
    def __init__(self, file: BinaryIO) -> None:
        size = _check_envelope(file)
        self.zip = zipfile.ZipFile(file)
        if any(member.compress_type != zipfile.ZIP_STORED for member in self.zip.infolist()):
            raise ValueError("an array is marked as compressed, which fastneuron.save never does")
        if sum(member.file_size for member in self.zip.infolist()) > size:
            raise ValueError("it declares more data than it holds")

    def array(self, name: str, *dtypes: Any) -> Array:
        content = self.zip.read(f"{name}.npy")
        start = io.BytesIO(content)
        np.lib.format.read_magic(start)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(start)
        if fortran or dtype.newbyteorder("=") not in dtypes:
            raise ValueError(f"{name} is not a C-ordered array of the right dtype")
        if (count := math.prod(shape)) > MAX_WEIGHTS:
            raise Refusal(f"declares {count:,} values, over the limit of {MAX_WEIGHTS:,}")
        if count * dtype.itemsize != len(content) - start.tell():
            raise ValueError(f"{name} declares the shape {shape}, which is not what it holds")
        return np.frombuffer(content, dtype, offset=start.tell()).reshape(shape)

    def weights(self, place: int, *dtypes: Any) -> Weights:
        return Weights(*(self.array(f"{part}_{place}", *dtypes) for part in ("weights", "bias")))

    def scaling(self, name: str) -> Scaling:
        return Scaling(**dict(zip(NEUTRAL, self.array(name, np.float64), strict=True)))


def _check_envelope(file: BinaryIO) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start, first_name = file.read(44), f"{HEADER}.npy".encode()
    if not (b"PK\3\4".startswith(start[:4]) and first_name.startswith(start[30:])):
        raise Refusal("is not a fastneuron model. Load only what fastneuron.save wrote")
    if size > MAX_FILE_BYTES:
        raise Refusal(f"has {size:,} bytes, which is over the limit of {MAX_FILE_BYTES:,}")
    file.seek(max(size - 42, 0))
    locator, end = file.read(20), file.read()
    if len(end) < 22 or not end.startswith(b"PK\5\6"):
        raise Refusal("is truncated: its end is missing. Copy or save it again")
    if locator.startswith(b"PK\6\7") or struct.unpack("<I", end[12:16])[0] > MAX_DIRECTORY_BYTES:
        raise Refusal(f"lists more arrays than the limit of {MAX_NODES:,} nodes needs")
    return size
