"""Text files as blocks of whole lines in UTF-8, whatever their compression and encoding."""

import io
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
import xopen

from lrpipe import limits
from lrpipe.errors import DataError, LrpipeError
from lrpipe.io.files import File, unreadable
from lrpipe.io.table import Request

BLANK = b" \t\r\n,;|"  # what an empty row is made of
_NOT_TEXT = re.compile("[\0\udc80-\udcff]")  # a zero byte, or one that could not be decoded


@dataclass(frozen=True)
class TextFile:
    path: Path
    name: str
    encoding: str
    is_copy: bool

    @staticmethod
    def of(file: File, request: Request) -> "TextFile":
        path, encoding = file.on_disk(request.scratch), request.dialect.encoding.removesuffix("-sig")
        return TextFile(path, file.name, encoding, is_copy=str(path) != file.location)

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        try:
            with self.path.open("rb") as raw, xopen.xopen(raw, "rb", threads=0) as stream:
                yield stream
        except (LrpipeError, MemoryError):
            raise
        except UnicodeError as error:
            raise self.undecodable() from error
        except Exception as error:  # each decompressor has error classes of its own
            raise unreadable(self.name, error) from error

    def _decoded(self, stream: IO[bytes], newline: str | None) -> io.TextIOWrapper:
        # UTF-8 is checked where it is parsed, which knows the line.
        errors = "surrogateescape" if self.encoding == "utf-8" else "strict"
        return io.TextIOWrapper(stream, self.encoding, errors, newline)

    def first_lines(self, skip: int, count: int) -> list[str]:
        """Lines with their ends as they are in the file."""
        with self._opened() as stream:
            text = self._decoded(stream, "")
            lines, size = [], 0
            for number in range(skip + count):
                line = self._line(text.readline)
                if not line or size > limits.LINE_BYTES:
                    break
                if _NOT_TEXT.search(line):
                    raise self.undecodable(number + 1)
                if number >= skip:
                    lines.append(line.removeprefix("\ufeff"))
                    size += len(line)
            return lines

    def blocks(self, skip: int, size: int, recode: bool) -> Iterator[bytes]:
        """Yield blocks from line `skip` on.

        A block ends outside quotes. Only with `recode` are the bytes decoded first.
        """
        with self._opened() as stream:
            source: Any = self._decoded(stream, None) if recode else stream

            def read(method: Callable[[int], Any], most: int) -> bytes:
                return method(most).encode(errors="surrogateescape") if recode else method(most)

            def next_line() -> bytes:
                return self._line(lambda most: read(source.readline, most))

            for _ in range(skip):
                next_line()
            while block := read(source.read, size + (0 if recode else _to_line_end(stream, size))):
                parts = [block] if block.endswith(b"\n") else [block, next_line()]
                quotes = sum(count(part, b'"') for part in parts if b'"' in part)
                # A quote that 1,000 lines do not close is a stray one, such as the inches in 5" tile.
                while quotes % 2 and len(parts) < 1000 and (line := next_line()):
                    parts.append(line)
                    quotes += line.count(b'"')
                yield b"".join(parts)

    def _line(self, readline: Callable[[int], Any]) -> Any:
        line = readline(limits.LINE_BYTES)
        if len(line) >= limits.LINE_BYTES:
            raise DataError(
                f"{self.name} has a line over the limit of {limits.LINE_BYTES:,} bytes.",
                "Check that it is a table, with one row to a line.",
            )
        return line

    def undecodable(self, line: int | None = None) -> DataError:
        return DataError(
            f"{self.name}{f', line {line:,}' if line else ''}: this is not {self.encoding.upper()} text.",
            "Set load.encoding to the file's encoding. Excel on Windows saves cp1252, or utf-16 for Unicode text.",
        )


def _to_line_end(stream: IO[bytes], ahead: int) -> int:
    """Return how far a line goes on from some way ahead, if the file is plain.

    A block read to there needs no joining.
    """
    if not isinstance(getattr(stream, "raw", None), io.FileIO):
        return 0
    return os.pread(stream.fileno(), 2**16, stream.tell() + ahead).find(b"\n") + 1


def without_footer(blocks: Iterator[bytes], lines: int, is_data: Callable[[bytes], bool]) -> Iterator[bytes]:
    """Yield the blocks without the file's last lines, up to one that `is_data`. Blank lines at its end do not count."""
    held = b""
    for block in blocks:
        if held and block.rstrip(BLANK).count(b"\n") >= lines:
            yield held
            held = b""
        held += block
    end = len(held.rstrip(BLANK))
    for _ in range(lines):
        start = held.rfind(b"\n", 0, end) + 1
        if end <= 0 or is_data(held[start:end]):
            break
        end = start - 1
    if end > 0:
        yield held[: held.find(b"\n", end) + 1 or None]


def count(block: bytes, byte: bytes) -> int:
    """Return what bytes.count would, several times faster and without holding the interpreter's lock."""
    return int(np.count_nonzero(np.frombuffer(block, np.uint8) == byte[0]))
