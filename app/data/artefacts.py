"""Dataclasses of arrays as bytes, which load without running any code."""

import io
from dataclasses import MISSING, fields, is_dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray


class Artefact:
    """A dataclass of arrays, numbers, text and dataclasses of the same.

    Its field names are its stored format. Raise FORMAT when they or their meaning change: what is
    stored under another number is passed over, and made again from the log. A field with a default
    may be added without that.
    """

    NAME: ClassVar[str]
    FORMAT: ClassVar[int]

    def arrays(self) -> dict[str, NDArray[Any]]:
        return _flatten(self, "")

    def to_bytes(self) -> bytes:
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **self.arrays())
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        with np.load(io.BytesIO(data), allow_pickle=False) as arrays:
            return _unflatten(cls, dict(arrays), "")


def _flatten(value: Any, path: str) -> dict[str, NDArray[Any]]:
    if not is_dataclass(value):
        return {path: np.asarray(value)}
    arrays: dict[str, NDArray[Any]] = {}
    for field in fields(value):
        arrays |= _flatten(getattr(value, field.name), f"{path}.{field.name}")
    return arrays


def _unflatten(kind: Any, arrays: dict[str, NDArray[Any]], path: str) -> Any:
    if not (isinstance(kind, type) and is_dataclass(kind)):
        return arrays[path].item() if arrays[path].ndim == 0 else arrays[path]
    stored = (f for f in fields(kind) if f.default is MISSING or f"{path}.{f.name}" in arrays)
    return kind(**{f.name: _unflatten(f.type, arrays, f"{path}.{f.name}") for f in stored})
