"""JSON that is written as it is made, since the arrays of a large model would take far more memory as one text."""

import base64
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydantic_core

from lrpipe.config.base import Section
from lrpipe.numeric import Array, even_parts
from lrpipe.numeric.rows import tiles

_CELLS_AT_ONCE = 2**16


class Streamed(Section):
    """A section whose values may be arrays, which stand for lists, and `Triangles`, which stand for text."""


@dataclass(frozen=True)
class Triangles:
    """Each group's upper triangle by rows, as little-endian float64 in base64."""

    matrices: Array

    def pieces(self) -> Iterator[bytes]:
        groups, size, _ = self.matrices.shape
        left_over = b""  # base64 takes three bytes at a time
        for some in tiles(groups, size**2, fewest=1):
            for rows in tiles(size, size, fewest=1):
                is_upper = np.arange(size) >= np.arange(size)[rows, None]
                content = left_over + self.matrices[some, rows][:, is_upper].astype("<f8").tobytes()
                end = len(content) // 3 * 3
                yield base64.b64encode(content[:end])
                left_over = content[end:]
        yield base64.b64encode(left_over)


def json_pieces(value: Any, indent: bytes = b"\n") -> Iterator[bytes]:
    """Yield the value's JSON, without the keys that hold None."""
    if isinstance(value, Streamed):
        for at, (key, item) in enumerate(pair for pair in value if pair[1] is not None):
            yield (b"," if at else b"{") + indent + f' "{key}": '.encode()
            yield from json_pieces(item, indent + b" ")
        yield indent + b"}"
    elif isinstance(value, Triangles):
        yield b'"'
        yield from value.pieces()
        yield b'"'
    elif isinstance(value, np.ndarray):
        assert np.isfinite(value).all()
        for at, rows in enumerate(even_parts(len(value), max(_CELLS_AT_ONCE // (value[0].size or 1), 1))):
            yield (b"," if at else b"[") + pydantic_core.to_json(value[rows].tolist())[1:-1]
        yield b"]"
    else:
        yield pydantic_core.to_json(value, indent=1, exclude_none=True).replace(b"\n", indent)
