"""Values that another program has changed on the way into the file."""

import json
from datetime import timedelta
from decimal import Decimal
from uuid import UUID

import pyarrow
import pyarrow.parquet
import pytest

from tests.samples import START

HEADER = "user_id,item_id,timestamp"
AN_ID = UUID("0a1b2c3d-0000-4000-8000-0123456789ab")


@pytest.fixture
def shell(sqlite_shell):
    return sqlite_shell


def ids(shell):
    return [(row["user_id"], row["item_id"]) for row in shell.stored()]


def test_placeholders_are_skipped_or_kept_as_the_caller_says(shell):
    content = f"{HEADER}\nundefined,a,{START}\nNA,b,{START}\n"
    with pytest.raises(SystemExit, match=r"'undefined'.*--ids keep.*--skip-bad-rows"):
        shell.load("events", content)
    row = {"user_id": "undefined", "item_id": "a", "timestamp": START}
    with pytest.raises(SystemExit, match="'undefined'"):
        shell.load("events", json.dumps(row), name="in.jsonl")
    shell.load("events", content, "--skip-bad-rows")
    assert ids(shell) == [("NA", "b")]
    shell.load("events", content, "--ids", "keep")
    assert ids(shell) == [("NA", "b"), ("undefined", "a")]


def test_a_placeholder_in_an_optional_column_is_an_empty_cell(shell):
    rows = "".join(f"ada,a,{START + n},NULL,\\N,nan\n" for n in range(3))
    shell.load("events", f"{HEADER},event_id,weight,rating\n{rows}")
    assert [list(row) for row in shell.stored()] == [HEADER.split(",")] * 3


def test_whole_numbers_saved_as_decimals(shell):
    shell.load("events", f"{HEADER}\nada,100.0,{START}\n", "--ids", "whole")
    shell.load("events", f"{HEADER}\nbob,1.0,{START}\nbob,1.1,{START + 1}\n")
    assert ids(shell) == [("ada", "100"), ("bob", "1.0"), ("bob", "1.1")]


@pytest.mark.parametrize(
    ("cell", "options", "categories"),
    [
        ("{Jazz,Folk}", [], ["Jazz", "Folk"]),
        ('{""Food, Drink"",Home}', [], ["Food, Drink", "Home"]),
        ("['Jazz', 'Folk']", [], ["Jazz", "Folk"]),
        ("['Jazz' 'Folk']", [], ["Jazz", "Folk"]),
        ("Food, Drink | Home", [], ["Food, Drink", "Home"]),
        ("Jazz, Folk;Pop", ["--list-separators", ",;"], ["Jazz", "Folk", "Pop"]),
        ("Food, Drink", ["--list-separators", "|"], ["Food, Drink"]),
    ],
)
def test_lists_in_a_cell(shell, cell, options, categories):
    content = f'item_id,categories\na,"{cell}"\n'
    if options:
        with pytest.raises(SystemExit, match="--list-separators"):
            shell.load("items", content)
    shell.load("items", content, *options)
    assert shell.stored("items")[0]["categories"] == categories


@pytest.mark.parametrize(
    ("cell", "number"),
    [
        *[(cell, 1250.5) for cell in ("1,250.5", "1.250,5", "1\u202f250,5", "1'250.5")],
        *[("1,250,000", 1_250_000), ("1.250", 1.25), ("−1,5", -1.5)],
    ],
)
def test_numbers_with_separators(shell, cell, number):
    shell.load("events", f'{HEADER},weight\na,b,{START},"{cell}"\n')
    assert shell.stored()[0]["weight"] == number


def load_parquet(shell, *options, **columns):
    plain = {"user_id": ["ada"], "item_id": ["a"], "timestamp": [START]}
    pyarrow.parquet.write_table(pyarrow.table(plain | columns), shell.folder / "in.parquet")
    shell.run("import", "events", shell.folder / "in.parquet", *options)
    [row] = shell.stored()
    return row


@pytest.mark.parametrize(
    ("field", "column", "value"),
    [
        ("user_id", pyarrow.array([AN_ID.bytes], pyarrow.uuid()), str(AN_ID)),
        ("user_id", pyarrow.array([AN_ID.bytes], pyarrow.binary(16)), str(AN_ID)),
        ("user_id", ["é".encode()], "é"),
        ("user_id", [b"\xff\x00"], "ff00"),
        ("item_id", [Decimal(2**70)], str(2**70)),
        ("timestamp", [Decimal(f"{START}.250")], "2026-01-01T00:00:00.250000Z"),
        (
            "timestamp",
            pyarrow.array([START], pyarrow.timestamp("s", "+02:00")),
            "2026-01-01T00:00:00Z",
        ),
        ("rating", pyarrow.array([4.1], pyarrow.float32()), 4.1),
        ("rating", [float("nan")], None),
        ("weight", [Decimal("1.250")], 1.25),
        ("duration", [timedelta(seconds=1.5)], 1.5),
        ("duration", pyarrow.array([2_000_000_001], pyarrow.duration("ns")), 2),
    ],
)
def test_parquet_types(shell, field, column, value):
    assert load_parquet(shell, **{field: column}).get(field) == value


def test_parquet_columns_that_python_cannot_hold_are_ignored_or_named(shell):
    moment = pyarrow.array([START * 10**9 + 1], pyarrow.timestamp("ns"))
    endless = pyarrow.array([2**31 - 1], pyarrow.date32())
    odd = {
        "wait": pyarrow.array([1], pyarrow.duration("ns")),
        "until": endless,
        "context": pyarrow.StructArray.from_arrays([moment, endless], ["at", "until"]),
    }
    row = load_parquet(shell, "--column", "timestamp=context.at", **odd)
    assert row["timestamp"] == "2026-01-01T00:00:00Z"
    with pytest.raises(SystemExit, match="line 1: timestamp"):
        load_parquet(shell, timestamp=endless)


def test_no_progress_bar_reaches_a_log(shell):
    shell.load("events", f"{HEADER}\nada,a,{START}\n")
    assert shell.errors == ""
