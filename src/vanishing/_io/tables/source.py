"""A file's bytes, where they can be read many times and from any offset.

Pipes, compressed files and text in a wide encoding are first copied to a scratch folder.
"""

import bz2
import codecs
import gzip
import itertools
import lzma
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from vanishing._errors import InputError
from vanishing._io.tables.table import decoding
from vanishing._progress import track

#: The longest line of a text file, in bytes.
MAX_LINE = 2**24
_COPY_BYTES, _REUSED_BYTES = 2**22, 31 * 2**20
_HEAD_BYTES, _HEAD_LINES = 2**17, 24
#: A quoted cell is taken to end within this many lines.
_QUOTED_LINES = 1000

_COMPRESSIONS: list[tuple[str, bytes, Callable[..., Any]]] = [
    ("gzip", rb"\x1f\x8b", gzip.open),
    ("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    ("xz", rb"\xfd7zXZ\x00", lzma.open),
]
_WIDE_ENCODINGS = [
    ("utf-32", rb"\xff\xfe\0\0|\0\0\xfe\xff"),
    ("utf-16", rb"\xff\xfe|\xfe\xff"),
    ("utf-16-le", rb"([^\0]\0){4}"),
    ("utf-16-be", rb"(\0[^\0]){4}"),
]


class Scratch(ExitStack):
    """Temporary files that last until it is closed."""

    @cached_property
    def _paths(self) -> Iterator[Path]:
        folder = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="vanishing-")))
        return (folder / str(number) for number in itertools.count())

    def keep(self, blocks: Iterable[bytes], description: str) -> Path:
        """A new file that holds `blocks`."""
        path = next(self._paths)
        try:
            with path.open("wb") as file:
                file.writelines(track(blocks, description))
        except OSError as error:
            if not error.errno:
                raise
            raise InputError(
                f"{description} into {path.parent} failed: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        return path


@dataclass(frozen=True)
class Span:
    """Whole lines of a text file."""

    path: Path
    start: int
    stop: int
    first_line: int
    n_lines: int

    def read(self) -> bytes:
        """The lines in UTF-8, with a line feed between them."""
        with self.path.open("rb") as file:
            file.seek(self.start)
            data = file.read(self.stop - self.start)
        if len(data) < self.stop - self.start:
            raise InputError(f"{self.path} changed while it was being read.")
        if not data.isascii():
            data = decode(data).encode()
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


@dataclass(frozen=True)
class Source:
    """A regular file, and the name by which the user knows it."""

    name: str
    path: Path
    #: How it was wrapped: its compression and encoding.
    wrapping: tuple[str, ...] = ()

    @classmethod
    def open(cls, path: Path, scratch: Scratch) -> "Source":
        """The file at `path`, or standard input for ``-``, without its compression."""
        if str(path) == "-":
            if sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Give a file's name.")
            source = cls("standard input", scratch.keep(_blocks(sys.stdin.buffer), "Copying input"))
        elif path.is_file():
            source = cls(str(path), path.absolute())
        else:
            with path.open("rb") as pipe:
                source = cls(str(path), scratch.keep(_blocks(pipe), "Copying input"))
        for kind, magic, opener in _COMPRESSIONS:
            if re.match(magic, source.start()):
                with decoding(source.name, kind), opener(source.path) as file:
                    return cls(source.name, scratch.keep(_blocks(file), "Unpacking"), (kind,))
        return source

    @cached_property
    def size(self) -> int:
        """Its length when first asked. A log may grow while it is read."""
        return self.path.stat().st_size

    def start(self, size: int = 1024) -> bytes:
        with self.path.open("rb") as file:
            return file.read(size)

    def as_text(self, encoding: str | None, scratch: Scratch) -> "Source":
        """This file in an encoding that extends ASCII, with lines that `readline` can find."""
        start = self.start(_HEAD_BYTES)
        wide = (name for name, magic in _WIDE_ENCODINGS if re.match(magic, start))
        encoding = encoding or next(wide, None)
        if encoding is None and (b"\n" in start or b"\r" not in start):
            guessed = () if _is_utf8(start) else ("cp1252",)
            return replace(self, wrapping=self.wrapping + guessed)
        try:
            # Latin-1 passes every byte through, where only the line endings need to change.
            with self.path.open(encoding=encoding or "latin-1") as file:
                blocks = (text.encode("utf-8" if encoding else "latin-1") for text in _blocks(file))
                path = scratch.keep(blocks, "Decoding")
        except LookupError:
            raise InputError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None
        except UnicodeError:
            raise InputError(f"{self.name} is not {encoding} text. Set --encoding.") from None
        return Source(self.name, path, self.wrapping + ((encoding,) if encoding else ()))

    def lines(self, skip: int = 0) -> Iterator[bytes]:
        """Each line with its ending, after the first `skip`."""
        with self.path.open("rb") as file:
            physical = iter(partial(self._line, file), b"")
            lines = (line for text in physical for line in text.splitlines(keepends=True))
            yield from itertools.islice(lines, skip, None)

    def head(self, skip: int = 0) -> list[str]:
        """Enough lines, after the first `skip`, to tell the layout from."""
        lines, size, n_plain = [], 0, 0
        for line in self.lines(skip):
            lines.append(decode(line).rstrip("\r\n"))
            if line.strip() and line[:1] not in b"#%":
                size, n_plain = size + len(line), n_plain + 1
            if n_plain >= 1000 or (size > _HEAD_BYTES and n_plain >= _HEAD_LINES):
                break
            if size > MAX_LINE:
                break
        return lines

    def tail(self) -> list[bytes]:
        """The last lines with their endings, without the first line of the file."""
        with self.path.open("rb") as file:
            start = file.seek(max(self.size - _HEAD_BYTES, 0))
            return file.read(self.size - start).splitlines(keepends=True)[1:]

    def unfinished_line(self) -> bytes:
        """The last line, if it lacks its ending and is not also the first."""
        last = b"".join(self.tail()[-1:])
        return b"" if last.endswith((b"\n", b"\r")) else last

    def spans(self, size: int, skip: int = 0, trim: int = 0, quote: bytes = b"") -> list[Span]:
        """Spans of about `size` bytes, without the first `skip` lines and the last `trim` bytes."""
        start = sum(map(len, itertools.islice(self.lines(), skip)))
        end, line = self.size - trim, skip + 1
        spans = []
        if end - start > size:
            # Once glibc has freed a block this large, it reuses smaller ones. Until then it maps
            # each span's buffers afresh, and faulting them in takes as long as the parsing.
            np.empty(_REUSED_BYTES, np.uint8)
        with self.path.open("rb") as file:
            for _ in track(range(start, end, size), "Scanning", -((start - end) // size)):
                if start >= end:
                    break
                file.seek(start + size)
                length = size + len(self._line(file))
                file.seek(start)
                data = file.read(length)
                if quote and quote in data and data.count(quote) % 2:
                    data += self._rest_of_quote(file, quote)
                data = data[: end - start]
                spans.append(Span(self.path, start, start + len(data), line, _count_lines(data)))
                start, line = spans[-1].stop, line + spans[-1].n_lines
        return spans

    def _line(self, file: Any) -> bytes:
        line = file.readline(MAX_LINE)
        if len(line) == MAX_LINE:
            raise InputError(
                f"{self.name} has a line of over {MAX_LINE >> 20} MB, which is the limit. "
                "A table needs one line for each point."
            )
        return line

    def _rest_of_quote(self, file: Any, quote: bytes) -> bytes:
        """The lines that close an open quote; none if it was a stray one, as in 5" disk."""
        lines = []
        for _ in range(_QUOTED_LINES):
            lines.append(self._line(file))
            if lines[-1].count(quote) % 2:
                return b"".join(lines)
        return b""


def decode(data: bytes) -> str:
    """Text in UTF-8 or, failing that, in what Western European Windows writes."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        lines = data.splitlines(keepends=True)
        if len(lines) > 1:  # Line by line, so that one stray byte does not garble the rest.
            return "".join(map(decode, lines))
        return data.decode("cp1252", errors="backslashreplace")


def _is_utf8(start: bytes) -> bool:
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        return False
    return True


def _blocks(file: Any) -> Iterator[Any]:
    while block := file.read(_COPY_BYTES):
        yield block


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in data:
        ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + 1
