"""Model files. They need NumPy alone, and reading one runs none of its contents.

The container is an uncompressed ``.npz`` with a JSON manifest. Its comment, which ends the file, is
the SHA-256 of every byte before it.
"""

import hashlib
import io
import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from tokenize import TokenError
from types import UnionType
from typing import Any
from zipfile import ZIP_STORED, BadZipFile, ZipFile, ZipInfo

import numpy as np

from vanishing._errors import InputError
from vanishing._io.atomic import replacing
from vanishing._io.codec import ARRAY_KINDS, Codec, types_within
from vanishing._limits import MAX_TERMS
from vanishing._model.checks import require
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.fitted_formula import GroupedRegression, Regression
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.laws import Laws
from vanishing._model.predictor import Predictor
from vanishing._model.regressor import Regressor
from vanishing._typing import Array

FORMAT, VERSION = "vanishing-model", 3

#: Each estimator's fitted state. A file can hold only these and the types of their fields.
MODELS: dict[str, type | UnionType] = {
    "VCA": Laws | Ideal,
    "AVI": Ideal,
    "OAVI": Ideal,
    "VCAFeatures": ClassIdeals,
    "VCAClassifier": Classifier,
    "VCARegressor": Regressor,
    "VCAOutlierDetector": Detector,
    "LawRegressor": Regression,
}

#: What zipfile, json, NumPy and a model's own checks raise on contents that make no sense.
_NONSENSE = (
    BadZipFile,
    ArithmeticError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)
_MANIFEST, _DIGEST_BYTES = "manifest.json", 64


@dataclass(frozen=True)
class Settings:
    """An estimator before it is fitted. A parameter that is an estimator is a `Settings` too."""

    #: The name of the estimator's class.
    kind: str
    parameters: dict[str, Any]

    def __post_init__(self) -> None:
        require(self.kind in MODELS, "it names an unknown estimator")


@dataclass(frozen=True)
class SavedModel:
    """Everything in a model file."""

    settings: Settings
    #: Of the type that `MODELS` names.
    model: Any
    n_columns: int
    #: None if the estimator was fitted on columns without names.
    column_names: tuple[str, ...] | None = None
    #: The command line's record of how it read the training table.
    reading: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        require(isinstance(self.model, MODELS[self.kind]), "it does not belong to its estimator")
        require(0 < self.n_columns < MAX_TERMS, "its number of columns is out of range")
        part = self.model.ideals[0] if isinstance(self.model, ClassIdeals) else self.model
        part = part if isinstance(part, Predictor | Regression) else part.circuit
        n_names = self.n_columns if self.column_names is None else len(self.column_names)
        require(part.n_columns == n_names == self.n_columns, "its parts differ in their columns")

    @property
    def kind(self) -> str:
        return self.settings.kind


_PERMITTED = types_within(SavedModel, GroupedRegression, *MODELS.values())


def write_model(saved: SavedModel, path: str | os.PathLike[str]) -> None:
    codec = Codec(_PERMITTED)
    manifest = {"format": FORMAT, "version": VERSION, "contents": codec.encode(saved)}
    with replacing(path) as file:
        file.write(pack(manifest, codec.arrays))


def read_model(path: str | os.PathLike[str]) -> SavedModel:
    """Read a model file, refusing one that is foreign, newer, cut short or altered."""
    with open(path, "rb") as file:
        start = file.read(4)  # A large table, given by mistake, is read no further.
        data = start + file.read() if start == b"PK\3\4" else b""
    manifest = _manifest(data, os.fspath(path))
    try:
        saved = Codec(_PERMITTED, arrays_in(data)).decode(manifest["contents"])
        require(isinstance(saved, SavedModel), "it holds no estimator")
    except _NONSENSE as error:
        raise damaged(path, error) from error
    return saved


def damaged(path: str | os.PathLike[str], cause: Exception | str) -> InputError:
    detail = repr(str(cause).rstrip(".")[:200])[1:-1]  # It may quote the file's control characters.
    return InputError(
        f"{os.fspath(path)} is a damaged or altered model file ({detail}). "
        "Copy it again from its source, or fit and save the model again."
    )


def _manifest(data: bytes, path: str) -> dict[str, Any]:
    try:
        manifest = manifest_in(data)
    except _NONSENSE as error:
        if data.startswith(_MANIFEST.encode(), 30):  # It begins as `pack` begins a file.
            raise damaged(path, "it is cut short, or its contents cannot be read") from error
        manifest = None
    match manifest:
        case {"format": name, "version": int(version)} if name == FORMAT and version > VERSION:
            raise InputError(
                f"{path} has model format {version}, and this release of vanishing reads up to "
                f"format {VERSION}. Upgrade vanishing."
            )
        case {"format": name, "version": int(version)} if name == FORMAT and version >= 1:
            return manifest
    raise InputError(
        f"{path} is not a vanishing model file. Give a file written by 'vanishing train', "
        "'vanishing discover -o' or vanishing.save."
    )


def pack(manifest: Any, arrays: Sequence[Array]) -> bytes:
    """The bytes of an archive. They depend on its contents alone, not on the time."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        archive.writestr(ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(arrays):
            member = io.BytesIO()
            np.lib.format.write_array(member, array, version=(1, 0), allow_pickle=False)
            archive.writestr(ZipInfo(f"{number}.npy"), member.getbuffer())
        archive.comment = bytes(_DIGEST_BYTES)
    body = buffer.getvalue()[:-_DIGEST_BYTES]
    return body + _digest(body)


def manifest_in(data: bytes) -> Any:
    return json.loads(_member(ZipFile(io.BytesIO(data)), _MANIFEST))


def arrays_in(data: bytes) -> list[Array]:
    """The arrays, if the whole file is as it was written. They take no more bytes than it has."""
    if _digest(data[:-_DIGEST_BYTES]) != data[-_DIGEST_BYTES:]:
        raise ValueError("its checksum does not match")
    members = (archive := ZipFile(io.BytesIO(data))).infolist()
    if sum(member.compress_size for member in members) > len(data):
        raise ValueError("its parts overlap")
    return [_parse_npy(_member(archive, f"{number}.npy")) for number in range(len(members) - 1)]


def _member(archive: ZipFile, name: str) -> bytes:
    if archive.getinfo(name).compress_type != ZIP_STORED:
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
