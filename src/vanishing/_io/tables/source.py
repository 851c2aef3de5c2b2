"""A file's bytes, where they can be read many times and from any offset.

Pipes, compressed files and text in a wide encoding are first copied to a scratch folder.
"""

import bz2
import codecs
import errno
import gzip
import itertools
import lzma
import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from vanishing._errors import InputError
from vanishing._io.tables.table import quoted
from vanishing._progress import track

#: The longest line of a text file, in bytes.
MAX_LINE = 2**24
_COPY_BYTES, _REUSED_BYTES = 2**18, 31 * 2**20
_HEAD_BYTES, _HEAD_LINES, _SAMPLE_BYTES = 2**17, 24, 256
#: A quoted cell is taken to end within this many lines.
_QUOTED_LINES = 1000

_COMPRESSIONS: list[tuple[str, bytes, Callable[..., Any]]] = [
    ("gzip", rb"\x1f\x8b", gzip.open),
    ("bzip2", rb"BZh[1-9](1AY&SY|\x17rE8P)", bz2.open),
    ("xz", rb"\xfd7zXZ\x00", lzma.open),
]
#: Those in which a byte that looks like ASCII is ASCII, so that they can be read in place.
_NARROW_ENCODINGS = ["utf-8", "cp1252"]
_ENCODINGS = [*_NARROW_ENCODINGS, "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
#: DOS's end mark, or the unwritten end of a log.
_PADDING = re.compile(rb"(\x1a|\0{4,})\Z")
#: The start of a number that is not one yet.
_CUT_NUMBER = re.compile(r"\+|[+-]?[\d.,]+[eE][+-]?")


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


class Span(NamedTuple):
    """Whole lines of a text file."""

    source: "Source"
    start: int
    size: int
    first_line: int
    n_lines: int

    def read(self) -> bytes:
        """The lines in UTF-8, with a line feed between them."""
        if len(data := self.source.read(self.size, self.start)) < self.size:
            raise InputError(f"{self.source.name} changed while it was being read.")
        if not data.isascii():
            data = self.source.decode(data).encode()
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


@dataclass(frozen=True)
class Source:
    """A regular file, and the name by which the user knows it."""

    name: str
    path: Path
    #: How it was wrapped: its compression and encoding.
    wrapping: tuple[str, ...] = ()
    #: Of the bytes at `path`, if they are text.
    encoding: str = "utf-8"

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
            if re.match(magic, source.read()):
                with source.decoding(kind), opener(source.path) as file:
                    return cls(source.name, scratch.keep(_blocks(file), "Unpacking"), (kind,))
        return source

    @cached_property
    def size(self) -> int:
        """Its length when first asked. A log may grow while it is read."""
        return self.path.stat().st_size

    def read(self, size: int = 1024, start: int = 0) -> bytes:
        with self.path.open("rb") as file:
            file.seek(start)
            return file.read(size)

    @contextmanager
    def decoding(self, kind: str) -> Iterator[None]:
        """Turn whatever a library raises on a damaged file into one clear error."""
        try:
            yield
        except (InputError, ImportError, MemoryError):
            raise
        except Exception as error:
            # Other numbers mean that the system failed. This one comes of seeking to a bad offset.
            if isinstance(error, OSError) and error.errno not in (None, errno.EINVAL):
                raise
            reason = " ".join(str(error).split())[:120].rstrip(".") or type(error).__name__
            raise InputError(
                f"{self.name} cannot be read as {kind} ({reason}). It may be damaged or cut short."
            ) from error

    def as_text(self, encoding: str | None, scratch: Scratch) -> "Source | None":
        """It in an encoding that extends ASCII, with lines that `readline` finds, if it is text."""
        found, start = encoding or self._encoding(), self.read(_HEAD_BYTES)
        if found is None:
            return None
        wrapping = self.wrapping + (() if found == "utf-8" else (found,))
        if not encoding and found in _NARROW_ENCODINGS and (b"\n" in start or b"\r" not in start):
            return replace(self, wrapping=wrapping, encoding=found)
        errors = "strict" if encoding else "backslashreplace"
        try:
            with self.path.open(encoding=found, errors=errors) as file:
                path = scratch.keep(map(str.encode, _blocks(file)), "Decoding")
        except LookupError:
            raise InputError(f"--encoding {encoding} is unknown. Try utf-8 or cp1252.") from None
        except UnicodeError:
            raise InputError(f"{self.name} is not {found} text. Set --encoding.") from None
        return Source(self.name, path, wrapping)

    def decode(self, data: bytes) -> str:
        """Some of its bytes as text."""
        return data.decode(self.encoding, "backslashreplace").removeprefix("\ufeff")

    def lines(self) -> Iterator[bytes]:
        """Each line with its ending."""
        with self.path.open("rb") as file:
            while line := self._line(file):
                yield from line.splitlines(keepends=True)

    def head(self, skip: int = 0) -> list[str]:
        """Enough lines, after the first `skip`, to tell the layout from."""
        lines, size, n_plain = [], 0, 0
        for line in itertools.islice(self.lines(), skip, None):
            lines.append(self.decode(line).rstrip("\r\n"))
            if line.strip() and line[:1] not in b"#%":
                size, n_plain = size + len(line), n_plain + 1
            if n_plain >= 1000 or size > (_HEAD_BYTES if n_plain >= _HEAD_LINES else MAX_LINE):
                break
        return lines

    def tail(self) -> list[bytes]:
        """The last lines with their endings, without the first line of the file."""
        size = min(self.size, _HEAD_BYTES)
        return self.read(size, self.size - size).splitlines(keepends=True)[1:]

    def unfinished_line(self) -> bytes:
        """The last line, if it lacks its ending and is not also the first."""
        last = b"".join(self.tail()[-1:])
        return b"" if last.endswith((b"\n", b"\r")) else last

    def cut_short(
        self, cells: list[str], n_required: int, ends_in_number: bool, values: Sequence[str] = ()
    ) -> tuple[int, tuple[str, ...]]:
        """How many bytes to leave out, with a remark, if the last line was still being written.

        Such a line has no ending, and its `cells` are too few, or it stops within a character, a
        number, or one of the `values` that are declared for its last cell.
        """
        if not (line := self.unfinished_line()) or not cells:
            return 0, ()
        decoder = codecs.getincrementaldecoder(self.encoding)("ignore")
        decoder.decode(line)
        text, last = self.decode(line), cells[-1]
        if (
            len(cells) < n_required
            or decoder.getstate()[0]
            or (ends_in_number and _CUT_NUMBER.fullmatch(last))
            or (last and last not in values and any(each.startswith(last) for each in values))
        ):
            remark = f"Left out the last line of {self.name}, which is cut short: {quoted(text)}."
            return len(line), (remark,)
        return 0, ()

    def spans(self, size: int, skip: int = 0, trim: int = 0, quote: bytes = b"") -> list[Span]:
        """Spans of about `size` bytes, without the first `skip` lines and the last `trim` bytes."""
        start = sum(map(len, itertools.islice(self.lines(), skip)))
        end, line, spans = self.size - trim, skip + 1, []
        if end - start > size:
            # Once glibc has freed a block this large, it reuses smaller ones. Until then it maps
            # each span's buffers afresh, which makes reading a file 15 to 25% slower.
            np.empty(_REUSED_BYTES, np.uint8)
        with self.path.open("rb") as file:
            for _ in track(range(start, end, size), "Scanning", -((start - end) // size)):
                if start >= end:
                    break
                file.seek(start)
                data = file.read(size) + self._line(file)
                if quote and quote in data and data.count(quote) % 2:
                    data += self._rest_of_quote(file, quote)
                data = data[: end - start]
                spans.append(Span(self, start, len(data), line, _count_lines(data)))
                start, line = start + len(data), line + spans[-1].n_lines
        return spans

    def _encoding(self) -> str | None:
        """Judged around the first byte that is not ASCII, or else at the file's start."""
        with self.path.open("rb") as file:
            block = next(itertools.filterfalse(bytes.isascii, _blocks(file)), b"")
            first = file.tell() - len(block.lstrip(bytes(range(128)))) if block else 0
            first -= first % 4  # Keeps wide characters whole.
        start = max(first - _SAMPLE_BYTES, 0)
        sample = _PADDING.sub(b"", self.read(first + _SAMPLE_BYTES - start, start))
        if sample.isascii() and 3 * sample.count(0) <= len(sample):  # Unlike ASCII in UTF-16.
            return "utf-8"
        from chardet import detect  # charset-normalizer misjudges short headers such as "°".

        return detect(
            sample, include_encodings=_ENCODINGS, no_match_encoding=None, compat_names=False
        )["encoding"]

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


def _blocks(file: Any) -> Iterator[Any]:
    while block := file.read(_COPY_BYTES):
        yield block


def _count_lines(data: bytes) -> int:
    codes = np.frombuffer(data, np.uint8)
    ends = codes == ord("\n")
    if b"\r" in data:
        ends[:-1] |= (codes[:-1] == ord("\r")) & ~ends[1:]
    return int(np.count_nonzero(ends[:-1])) + 1
