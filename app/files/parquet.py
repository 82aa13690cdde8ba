"""Reads the wanted parts of a Parquet file. The rest may hold what Python cannot."""

from collections.abc import Callable, Iterator
from typing import IO, Any
from uuid import UUID

import pyarrow
import pyarrow.parquet
from pyarrow import types

from app.files.matching import Layout, plain


class ParquetTable:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = pyarrow.parquet.ParquetFile(file)
        self.header: list[str] = self._file.schema_arrow.names

    def rows(self, layout: Layout) -> Iterator[tuple[Any, ...]]:
        """With None in the columns that the layout does not use."""
        for batch in self._file.iter_batches(1_000, columns=self._leaves(layout)):
            read = dict(zip(batch.schema.names, map(_values, batch.columns), strict=True))
            unread = [None] * len(batch)
            yield from zip(*(read.get(name, unread) for name in self.header), strict=True)

    def _leaves(self, layout: Layout) -> list[str]:
        places = [place for places in layout.places.values() for place in places]
        wanted = [] if layout.time_of_day is None else [self.header[layout.time_of_day]]
        for place in places:
            column = self.header[place.column]
            if not place.path or not types.is_nested(self._file.schema_arrow.types[place.column]):
                wanted.append(column)
                continue
            for leaf in self._file.reader.column_paths:
                steps = set(map(plain, leaf[1:]))
                is_on_path = steps >= set(map(plain, place.path)) or steps & {"key", "value"}
                if leaf[0] == column and is_on_path:
                    wanted.append(".".join(leaf))
        return list(dict.fromkeys(wanted))


def _values(column: Any) -> list[Any]:
    if types.is_float32(column.type):  # 4.1 would become 4.099999904632568
        column = column.cast(pyarrow.string()).cast(pyarrow.float64())
    # Python has no nanoseconds, and no dates past 9999. As text, those are named by their row.
    for convert in (_in_microseconds, _as_text):
        if (kind := _with_leaves(column.type, convert)) != column.type:
            column = column.cast(kind, safe=False)
    values = column.to_pylist(maps_as_pydicts="lossy" if types.is_nested(column.type) else None)
    if types.is_fixed_size_binary(column.type) and column.type.byte_width == 16:
        return [value and UUID(bytes=value) for value in values]
    return values


def _in_microseconds(kind: Any) -> Any:
    if types.is_duration(kind):
        return pyarrow.duration("us")
    return pyarrow.timestamp("us") if types.is_timestamp(kind) else kind  # it holds UTC


def _as_text(kind: Any) -> Any:
    is_moment = types.is_timestamp(kind) or types.is_date(kind) or types.is_time(kind)
    return pyarrow.string() if is_moment else kind


def _with_leaves(kind: Any, convert: Callable[[Any], Any]) -> Any:
    if types.is_struct(kind):
        return pyarrow.struct([part.with_type(_with_leaves(part.type, convert)) for part in kind])
    if types.is_list(kind) or types.is_large_list(kind):
        return pyarrow.large_list(_with_leaves(kind.value_type, convert))
    return convert(kind)
