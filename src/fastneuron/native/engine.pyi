from collections.abc import Sequence

from ..rows import Array, Piece
from .packing import Packed

def cpu_features() -> dict[str, bool]: ...

class Program:
    def __init__(
        self, entry_points: object, packed: Sequence[Packed], labels: Array | None
    ) -> None: ...
    def run(self, piece: Piece, out: Array) -> None: ...
