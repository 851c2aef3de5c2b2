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
from typing import Any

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


def starts_like_archive(data: bytes) -> bool:
    """Whether a file begins as `pack` begins one, whatever has become of the rest."""
    return data.startswith(_MANIFEST.encode(), 30)


def manifest_in(data: bytes) -> Any:
    return json.loads(_member(zipfile.ZipFile(io.BytesIO(data)), _MANIFEST))


def arrays_in(data: bytes) -> list[Array]:
    """The arrays, if the whole file is as it was written. They take no more bytes than it has."""
    if _digest(data[:-_DIGEST_BYTES]) != data[-_DIGEST_BYTES:]:
        raise ValueError("its checksum does not match")
    members = (archive := zipfile.ZipFile(io.BytesIO(data))).infolist()
    if sum(member.compress_size for member in members) > len(data):
        raise ValueError("its parts overlap")
    return [_parse_npy(_member(archive, f"{number}.npy")) for number in range(len(members) - 1)]


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    if archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
        raise ValueError("it has been compressed")
    return archive.read(name)


def _digest(data: bytes) -> bytes:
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
