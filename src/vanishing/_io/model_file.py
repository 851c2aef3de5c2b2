"""Model files. They need NumPy alone, and reading one runs none of its contents."""

import os
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, fields, is_dataclass
from types import UnionType
from typing import Any

from vanishing._errors import InputError
from vanishing._io.archive import arrays_in, manifest_in, pack, starts_like_archive
from vanishing._io.atomic import replacing
from vanishing._io.codec import Codec, types_within
from vanishing._limits import MAX_TERMS
from vanishing._model.checks import require
from vanishing._model.circuit import Circuit
from vanishing._model.classifier import Classifier
from vanishing._model.detector import Detector
from vanishing._model.fitted_formula import GroupedRegression, Regression
from vanishing._model.ideal import ClassIdeals, Ideal
from vanishing._model.laws import Laws
from vanishing._model.predictor import Predictor
from vanishing._model.regressor import Regressor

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
    zipfile.BadZipFile,
    ArithmeticError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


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
        widths = {circuit.n_columns for circuit in _circuits(self.model)}
        if isinstance(self.model, Regression):
            widths.add(self.model.n_columns)
        if self.column_names is not None:
            widths.add(len(self.column_names))
        require(widths == {self.n_columns}, "its parts differ in their columns")

    @property
    def kind(self) -> str:
        return self.settings.kind


_PERMITTED = types_within(SavedModel, GroupedRegression, *MODELS.values())


def write_model(saved: SavedModel, path: str | os.PathLike[str]) -> None:
    """Write a model file. An existing file is replaced only once the new one is whole."""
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
    """The error for a model file that is not as it was written."""
    detail = repr(str(cause).rstrip(".")[:200])[1:-1]  # It may quote the file's control characters.
    return InputError(
        f"{os.fspath(path)} is a damaged or altered model file ({detail}). "
        "Copy it again from its source, or fit and save the model again."
    )


def _manifest(data: bytes, path: str) -> dict[str, Any]:
    try:
        manifest = manifest_in(data)
    except _NONSENSE as error:
        if starts_like_archive(data):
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


def _circuits(part: Any) -> Iterator[Circuit | Predictor]:
    """The parts that read raw rows."""
    if isinstance(part, Circuit | Predictor):
        yield part
    elif isinstance(part, Laws | Detector):
        yield part.circuit
    elif isinstance(part, tuple):
        for item in part:
            yield from _circuits(item)
    elif is_dataclass(part):
        yield from _circuits(tuple(getattr(part, field.name) for field in fields(part)))
