"""What model files and ONNX files share, such as writing without risk to an old one."""

import os
import secrets
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, cast

from ..graph.graph import Graph
from ..models.model import Model, checked_model

PathLike = str | os.PathLike[str]

MAX_FILE_BYTES = 2**31


def graph_without_code(model: Model, file: str) -> Graph:
    graph = checked_model(model).graph
    if function := next((node for node in graph.nodes if node.op == "function"), None):
        raise ValueError(
            f"the model uses the Python function {function.name}, "
            f"and {file} holds no code. Use a named activation, or pickle the model"
        )
    return graph


def as_tuples(value: Any) -> Any:
    """Names as they were before JSON made lists of their tuples."""
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


@contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A new file whose content reaches the path only once it is whole.

    It takes the old file's place in one step where it can stand in for it. A pipe, a device, and
    a file with another name or an owner that we cannot give, are written into instead.
    """
    target = Path(os.path.realpath(path))
    old = os.stat(path) if os.path.exists(path) else None
    if old is None and not target.parent.is_dir():
        raise FileNotFoundError(f"cannot write {path}: its folder does not exist")
    # The mode is asked too, since the system lets root write anything.
    if old and not (old.st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(f"cannot write {path}: it is read-only. Choose another path")
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        if old is None or _made_like(draft, target, old):
            with draft.open("r+b" if old else "xb") as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        else:
            with tempfile.TemporaryFile() as whole:
                yield cast(BinaryIO, whole)
                whole.seek(0)
                with open(path, "wb") as file:
                    shutil.copyfileobj(whole, file)
    finally:
        if os.path.lexists(draft):
            draft.unlink()


def _made_like(draft: Path, target: Path, old: os.stat_result) -> bool:
    """Try to make an empty file with the old one's owner, mode and attributes."""
    if not stat.S_ISREG(old.st_mode) or old.st_nlink != 1:
        return False
    try:
        draft.touch(0o600, exist_ok=False)
        if hasattr(os, "chown"):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(target, draft)
    except PermissionError:
        return False
    return True
