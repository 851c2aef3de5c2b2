"""The container of a model file: an uncompressed ``.npz`` with a JSON manifest and a checksum.

The archive's comment, which ends the file, is the SHA-256 of every byte before it.
"""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Sequence
from tokenize import TokenError
from typing import IO, Any

import numpy as np

from vanishing._io.codec import ARRAY_KINDS
from vanishing._typing import Array

_MANIFEST = "manifest.json"
_DIGEST_BYTES = 64


def pack(manifest: Any, arrays: Sequence[Array]) -> bytes:
    """The bytes of an archive. They depend on its contents alone, not on the time."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            member = io.BytesIO()
            np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{number}.npy"), member.getbuffer())
        archive.comment = bytes(_DIGEST_BYTES)
    body = buffer.getvalue()[:-_DIGEST_BYTES]
    return body + _digest(body)


def starts_like_archive(file: IO[bytes]) -> bool:
    """Whether the file begins as `pack` begins one, whatever has become of the rest."""
    file.seek(0)
    start = file.read(30 + len(_MANIFEST))
    return start.startswith(b"PK\x03\x04") and start.endswith(_MANIFEST.encode())


class Archive:
    """An archive being read. No member can take more memory than the file has bytes."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._zip = zipfile.ZipFile(file)

    def manifest(self) -> Any:
        """The manifest, or None if there is none."""
        return json.loads(self._read(_MANIFEST)) if _MANIFEST in self._zip.namelist() else None

    def arrays(self) -> list[Array]:
        """The arrays, provided that the whole file is as it was written."""
        self._file.seek(0)
        data = memoryview(self._file.read())
        if _digest(data[:-_DIGEST_BYTES]) != data[-_DIGEST_BYTES:]:
            raise ValueError("its checksum does not match")
        members = self._zip.infolist()
        if sum(member.compress_size for member in members) > len(data):
            raise ValueError("its parts overlap")
        return [_parse_npy(self._read(f"{number}.npy")) for number in range(len(members) - 1)]

    def _read(self, name: str) -> bytes:
        member = self._zip.getinfo(name)
        if member.compress_type != zipfile.ZIP_STORED:
            raise ValueError("it has been compressed")
        if member.header_offset < 0 or member.compress_size > self._file.seek(0, io.SEEK_END):
            raise ValueError("a part lies outside the file")
        return self._zip.read(member)


def _digest(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).hexdigest().encode()


def _parse_npy(data: bytes) -> Array:
    # Not read_array, which sets memory aside for whatever shape the header claims.
    file = io.BytesIO(data)
    np.lib.format.read_magic(file)
    try:
        shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
    except (SyntaxError, TokenError) as error:
        raise ValueError("an array's header cannot be read") from error
    if dtype.kind not in ARRAY_KINDS:
        raise ValueError("an array is not of plain numbers or text")
    if not dtype.itemsize or math.prod(shape) * dtype.itemsize != len(data) - file.tell():
        raise ValueError("an array's shape does not match its size")
    flat = np.frombuffer(data, dtype, offset=file.tell()).astype(dtype.newbyteorder("="))
    if dtype.kind == "U" and (flat.view(np.uint32) > 0x10FFFF).any():
        raise ValueError("a text is not Unicode")
    return flat.reshape(shape, order="F" if is_fortran else "C")
