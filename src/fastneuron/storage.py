"""Saving a model as one data-only .npz file. docs/files.md describes the format."""

import json
import math
import os
import struct
import zipfile
from tokenize import TokenError
from typing import IO, Any, BinaryIO

import numpy as np

from . import activations
from .base import FORGOTTEN, Model, with_history
from .conventions import Conventions
from .files import (
    MOST_FILE_BYTES,
    MOST_LAYERS,
    MOST_WEIGHTS,
    PathLike,
    as_tuples,
    check_limit,
    replacing,
)
from .models import Layer, Network, Neuron, Unit, layers_of
from .rows import Array
from .scaling import NEUTRAL, Scaling

VERSION = 1
HEADER = "fastneuron"
MOST_DIRECTORY_BYTES = 200 * (2 * MOST_LAYERS + 2)
# What the zip, array and JSON readers and the constructors raise for bytes that make no sense.
NONSENSE = (
    ArithmeticError, AttributeError, EOFError, LookupError, OSError, RuntimeError, SyntaxError,
    TokenError, TypeError, ValueError, struct.error, zipfile.BadZipFile,
)  # fmt: skip


class _Refusal(ValueError):
    """A reason not to load a file, other than damage."""


def save(model: Model, path: PathLike) -> None:
    """Write the model to exactly this path. If that fails, any file already there stays whole."""
    layers = layers_of(model)
    arrays: dict[str, Any] = {}
    for place, layer in enumerate(layers):
        if callable(layer.activation):
            raise ValueError(
                f"layer {place} uses the Python function {activations.name(layer.activation)}, "
                "and a model file holds no code. Use a named activation, or pickle the model"
            )
        arrays |= {f"weights_{place}": layer.weights, f"bias_{place}": layer.offsets}
    if model.scaling is not None:
        arrays["scaling"] = np.stack([getattr(model.scaling, name) for name in NEUTRAL])
    labels = model._ending.labels
    header = {
        "version": VERSION,
        "network": isinstance(model, Network),
        "layers": [{"activation": layer.activation, "alpha": layer.alpha} for layer in layers],
        "scaling": model.scaling is not None,
        "features": model.features,
        "classes": model.classes,
        "class_dtype": labels.dtype.name
        if labels is not None and labels.dtype.kind in "iuf"
        else None,
        "conventions": model.conventions and model.conventions._asdict(),
        "fitted": model._history is not None,
    }
    text = json.dumps(header, default=_refuse_name).encode()
    check_limit(len(layers), MOST_LAYERS, "layers")
    check_limit(sum(layer.weights.size for layer in layers), MOST_WEIGHTS, "weights")
    with replacing(path) as file:
        members: dict[str, Any] = {HEADER: np.frombuffer(text, np.uint8)} | arrays
        np.savez(file, **members)
        check_limit(file.tell(), MOST_FILE_BYTES, "bytes")


def _refuse_name(name: object) -> None:
    raise ValueError(
        f"the feature or class {name!r} is a {type(name).__name__}, but a model file holds only "
        "text, numbers, booleans, None and tuples of them. Rename it with model.replace(...)"
    )


def load(path: PathLike | BinaryIO) -> Model:
    """Read a model that `save` wrote, from a path or a seekable binary file. Runs no code."""
    if isinstance(path, str | os.PathLike):
        with open(path, "rb") as file:
            return load(file)
    if not hasattr(path, "seek"):
        raise TypeError(f"load takes a path or a binary file, not {type(path).__name__}")
    name = getattr(path, "name", "the file")
    try:
        size = _check_envelope(path)
        with zipfile.ZipFile(path) as archive:
            return _read_model(archive, size)
    except _Refusal as refusal:
        raise ValueError(f"{name} {refusal}") from None
    except NONSENSE as error:
        raise ValueError(f"{name} is damaged: {error}. Copy or save it again") from error


def _check_envelope(file: BinaryIO) -> int:
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    start, first_name = file.read(44), f"{HEADER}.npy".encode()
    if not (b"PK\3\4".startswith(start[:4]) and first_name.startswith(start[30:])):
        raise _Refusal("is not a fastneuron model. Load only what fastneuron.save wrote")
    if size > MOST_FILE_BYTES:
        raise _Refusal(f"has {size:,} bytes, which is over the limit of {MOST_FILE_BYTES:,}")
    file.seek(max(size - 42, 0))
    locator, end = file.read(20), file.read()
    if len(end) < 22 or not end.startswith(b"PK\5\6"):
        raise _Refusal("is truncated: its end is missing. Copy or save it again")
    if locator.startswith(b"PK\6\7") or struct.unpack("<I", end[12:16])[0] > MOST_DIRECTORY_BYTES:
        raise _Refusal(f"lists more arrays than the limit of {MOST_LAYERS:,} layers needs")
    return size


def _read_model(archive: zipfile.ZipFile, size: int) -> Model:
    if any(member.compress_type != zipfile.ZIP_STORED for member in archive.infolist()):
        raise ValueError("an array is marked as compressed, which fastneuron.save never does")
    if sum(member.file_size for member in archive.infolist()) > size:
        raise ValueError("it declares more data than it holds")
    header = json.loads(_read_array(archive, HEADER).tobytes())
    if type(header["version"]) is not int or header["version"] < 1:
        raise ValueError(f"its version is {header['version']!r:.20}")
    if header["version"] > VERSION:
        raise _Refusal(
            f"has format version {header['version']}, newer than the {VERSION} that this "
            "fastneuron reads. Upgrade fastneuron"
        )
    if len(header["layers"]) > MOST_LAYERS:
        raise _Refusal(f"has {len(header['layers']):,} layers, over the limit of {MOST_LAYERS:,}")
    classes = as_tuples(header["classes"])
    if header["class_dtype"] is not None:
        if np.dtype(header["class_dtype"]).kind not in "iuf":
            raise ValueError("its class_dtype is not a number type")
        classes = np.array(classes, header["class_dtype"])
    options = {"features": as_tuples(header["features"]), "classes": classes}
    if header.get("conventions") is not None:
        options["conventions"] = Conventions(**header["conventions"])
    if header["scaling"]:
        options["scaling"] = Scaling(
            **dict(zip(NEUTRAL, _read_array(archive, "scaling"), strict=True))
        )
    layers: list[Unit] = []
    for place, layer in enumerate(header["layers"]):
        weights, bias = (_read_array(archive, f"{part}_{place}") for part in ("weights", "bias"))
        kind: Any = Layer if weights.ndim == 2 else Neuron
        own = {} if header["network"] else options
        layers.append(kind(weights, bias, layer["activation"], alpha=layer["alpha"], **own))
    [model] = [Network(layers, **options)] if header["network"] else layers
    return with_history(model, FORGOTTEN if header.get("fitted") else None)


def _read_array(archive: zipfile.ZipFile, name: str) -> Array:
    """Unlike np.load, this believes a declared shape only once the bytes are known to be there."""
    member: IO[bytes]
    with archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(member)
        if fortran or dtype.str[1:] not in (("u1",) if name == HEADER else ("f4", "f8")):
            raise ValueError(f"{name} is not a C-ordered array of the right dtype")
        if math.prod(shape) > MOST_WEIGHTS:
            raise _Refusal(
                f"declares {math.prod(shape):,} values, over the limit of {MOST_WEIGHTS:,}"
            )
        if (
            math.prod(shape) * dtype.itemsize
            != archive.getinfo(f"{name}.npy").file_size - member.tell()
        ):
            raise ValueError(f"{name} declares the shape {shape}, which is not what it holds")
        return np.frombuffer(member.read(), dtype).reshape(shape)
