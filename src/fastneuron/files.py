"""The limits on model files, and writing one without risk to the file it replaces."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

PathLike = str | os.PathLike[str]

MOST_FILE_BYTES = 2**31
MOST_WEIGHTS = 2**28
MOST_LAYERS = 4096


def check_limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise ValueError(f"the model has {count:,} {what}, which is over the limit of {most:,}")


def as_tuples(value: Any) -> Any:
    """Names as they were before JSON made lists of their tuples."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file that takes the path's place only once it is whole and on disk."""
    target = Path(os.path.realpath(path))
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
