"""Splits lines of text into cells or JSON values."""

import csv
import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

csv.field_size_limit(4 * 2**20)


@dataclass(frozen=True)
class Unreadable:
    """Stands for a row that could not even be split into cells."""

    cause: str


def split_cells(
    lines: Iterable[str], separator: str
) -> Iterator[tuple[int, list[str] | Unreadable]]:
    if len(separator) > 1:
        yield from ((n, line.rstrip("\r\n").split(separator)) for n, line in enumerate(lines, 1))
        return
    reader = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True)
    while True:
        line = reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            span = (
                f" and swallows the lines up to {reader.line_num}" if reader.line_num > line else ""
            )
            yield line, Unreadable(f"has a stray quote{span} ({error})")


def json_records(text: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """One for each line, or for each element if the file is one array."""
    lines = ((number, line) for number, line in enumerate(text, 1) if line.strip())
    for count, (number, line) in enumerate(lines):
        is_array = count == 0 and line.lstrip().startswith("[")
        try:
            record = json.loads(line + "".join(text) if is_array else line)
        except UnicodeError:
            raise
        except (ValueError, RecursionError) as error:
            record, is_array = Unreadable(f"is not JSON ({error})"), False
        yield from enumerate(record, 1) if is_array else [(number, record)]
