import gzip
import json
from datetime import date, datetime

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from app.files import spool

CLEAN = "user_id,item_id,timestamp\n007,NA,2026-03-14T09:30:00Z\n"
CLEAN += "1e5,-9222795471790223670,2026-03-02T00:00:00Z\n"
ROWS = [
    {"user_id": "007", "item_id": "NA", "timestamp": "2026-03-14T09:30:00Z"},
    {"user_id": "1e5", "item_id": "-9222795471790223670", "timestamp": "2026-03-02T00:00:00Z"},
]


@pytest.fixture
def shell(sqlite_shell):
    return sqlite_shell


def dated(first, second):
    return CLEAN.replace("2026-03-14T09:30:00Z", f'"{first}"').replace(
        "2026-03-02T00:00:00Z", f'"{second}"'
    )


FORMS = {
    "clean": CLEAN,
    **{
        f"separator {mark!r}": CLEAN.replace(",", mark)
        for mark in (";", "\t", "|", "::", ", ", " ; ")
    },
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": 'sep=,\nEvents; "March", 2026\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n \n\n"),
    "other names": CLEAN.replace("user_id,item_id,timestamp", "User ID,itemId, TIME"),
    "extra column": CLEAN.replace("\n", ",x\n"),
    "trailing separators": CLEAN.replace("Z\n", "Z,,\n"),
    "two files joined": CLEAN + CLEAN,
    "day first": dated("14/03/2026 09:30", "2/3/2026"),
    "month first": dated("3/14/26 9:30 AM", "03/02/2026 00:00:00"),
    "dots": dated("14.03.2026 09:30:00", "02.03.2026"),
    "month names": dated("Mar 14, 2026 9:30 am", "2-Mar-2026"),
    "mail and browser": dated("Sat, 14 Mar 2026 09:30:00 GMT", "Mon Mar 02 2026 02:00:00 GMT+0200"),
    "offsets": dated("2026-03-14 11:30:00+02", "2026-03-02 00:00:00 UTC"),
    "web log": dated(
        "14/Mar/2026:09:30:00 +0000", "Mon Mar 02 2026 01:00:00 GMT+0100 (Central European)"
    ),
    "date and time apart": CLEAN.replace("timestamp", "Date,Time").replace("T0", ",0"),
    "year first": dated("2026/03/14 09:30", "20260302"),
    "Unix": dated("1773480600", "1772409600000"),
    "micro- and nanoseconds": dated("1773480600000000", "1772409600000000999"),
    "dotted times": dated("14.03.2026 9.30", "2026-03-02 00.00.00"),
    "dotted time after a year first": dated("2026-03-14 09.30", "1 Mar 2026, 7.00 pm -05:00"),
    "named offsets": dated("2026-03-14 10:30 CET+1", "Mar 1 2026 7:00 PM EST-0500"),
    "Go": dated("2026-03-14 10:30:00 +0100 CET m=+0.01", "2026-03-02 04:00:00.000 +0400 +04"),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it_gives_the_clean_rows(shell, form):
    shell.load("events", FORMS[form])
    assert shell.stored() == ROWS


AMBIGUOUS = {
    "--dates day-first": (dated("04/03/2026", "02/03/2026"), "2026-03-04T00:00:00Z"),
    "--ids whole": (CLEAN.replace("1e5", "7.0"), ROWS[0]["timestamp"]),
    "--dates unix": (dated("1", "2"), "1970-01-01T00:00:01Z"),
    "--dates excel": (dated("46095.5", "46083"), "2026-03-14T12:00:00Z"),
    "--encoding utf-16": (CLEAN.encode("utf-16"), ROWS[0]["timestamp"]),
    "--encoding cp1252": (CLEAN.replace("NA", "café").encode("cp1252"), ROWS[0]["timestamp"]),
    "--header user_id,item_id,timestamp": (
        CLEAN.partition("\n")[2].replace(",", "::"),
        ROWS[0]["timestamp"],
    ),
    "--column user_id=personId": (CLEAN.replace("user_id", "personId"), ROWS[0]["timestamp"]),
    "--column timestamp=Time": (CLEAN.replace("timestamp", "Time,DateTime"), ROWS[0]["timestamp"]),
}


@pytest.mark.parametrize("option", AMBIGUOUS)
def test_an_ambiguity_names_the_option_that_settles_it(shell, option):
    content, timestamp = AMBIGUOUS[option]
    with pytest.raises(SystemExit, match=option.split()[0]):
        shell.load("events", content)
    assert shell.stored() == []
    shell.load("events", content, *option.split())
    assert shell.stored()[0]["timestamp"] == timestamp


@pytest.mark.parametrize(
    "row",
    [
        "a,b,soon",
        "a,b,",
        ",b,1773480600",
        "a,b,7",
        "NULL,b,1773480600",
        "a,(not set),1773480600",
        "a,\\N,1773480600",
        "a,9.78014E+12,1773480600",
        "a,b,2026-03-14+02:00",
        "a,b,2026-03-14-05:00",
        "a,b,1,extra",
        'a,"b"c,1',
        "a,b,09:30",
        "a,b,March 2026",
        "a,b,2026-03-01 9:00 CST",
    ],
)
def test_a_bad_row_is_named_by_line(shell, row):
    content = CLEAN.replace("\n1e5", f"\n\n{row}\n1e5")
    with pytest.raises(SystemExit, match=r"line 4: .*Nothing was stored"):
        shell.load("events", content)
    assert shell.stored() == []
    assert "skipped line 4" in shell.load("events", content, "--skip-bad-rows")
    assert shell.stored() == ROWS


def test_the_summary_counts_types_and_duplicates_and_names_ignored_columns(shell, monkeypatch):
    monkeypatch.setattr(spool, "MOST_WEIGHT_HELD", 500)
    rows = "".join(
        f"u{n % 70},a,{n},{'view' if n % 3 else 'buy'},5\n" for n in range(10**9, 10**9 + 3_000)
    )
    content = f"user_id,item_id,timestamp,event_type,stars\n{rows}"
    said = shell.load("events", content)
    assert all(
        part in said for part in ("Stored 3,000", "view: 2,000", "buy: 1,000", "columns: stars")
    )
    assert "Stored 0 events; 3,000 duplicates" in shell.load("events", content)


def test_json_lines_gzipped_and_with_other_names(shell):
    renamed = [
        {"userId": r["user_id"], "Item": r["item_id"], "ts": r["timestamp"], "x": {}} for r in ROWS
    ]
    renamed[1]["Item"] = int(renamed[1]["Item"])
    shell.load(
        "events", gzip.compress("\n\n".join(map(json.dumps, renamed)).encode()), name="in.JSONL.gz"
    )
    assert shell.stored() == ROWS
    assert "2 duplicates" in shell.load("events", json.dumps(renamed, indent=1), name="in.json")


def test_parquet_with_nanoseconds_and_float_ids(shell, tmp_path):
    moments = pyarrow.array([1773480600_000000_123], pyarrow.timestamp("ns"))
    table = pyarrow.table({"user_id": [42.0], "item_id": [2**62 + 1], "timestamp": moments})
    pyarrow.parquet.write_table(table, tmp_path / "in.parquet")
    shell.run("import", "events", tmp_path / "in.parquet")
    assert shell.stored() == [ROWS[0] | {"user_id": "42", "item_id": str(2**62 + 1)}]


def test_a_workbook_with_a_cover_sheet_and_a_title(shell, tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Log")
    rows = [
        [],
        ["March"],
        ["User ID", "Item ID", "Date"],
        ["007", 42, datetime.fromisoformat("2026-03-14 09:30")],
    ]
    for row in [
        *rows,
        ["1e5", "x", date(2026, 3, 2)],
        [1234567890123456789, "x", date(2026, 3, 2)],
    ]:
        sheet.append(row)
    book.save(tmp_path / "in.xlsx")
    said = shell.run("import", "events", tmp_path / "in.xlsx", "--skip-bad-rows")
    assert "line 6: user_id: 1.234567890123457e+18 has lost digits" in said
    assert shell.stored() == [ROWS[0] | {"item_id": "42"}, ROWS[1] | {"item_id": "x"}]


@pytest.mark.parametrize("name", ["in.csv.gz", "in.parquet", "in.xlsx", "in.jsonl"])
def test_a_broken_file_gets_a_plain_message(shell, name):
    with pytest.raises(SystemExit, match="Nothing was stored"):
        shell.load("events", gzip.compress(CLEAN.encode())[:-12], name=name)


def test_lists_numbers_and_flags_in_cells(shell):
    header = "item_id;title;categories;vector;available\n"
    shell.load("items", f'{header}a;\'Tis "it";x | y;[0.6, 0.8];TRUE\nb;1917;["x|y"];0,6|0,8;no\n')
    first, second = shell.stored("items")
    assert (first["title"], first["categories"], first["available"]) == (
        '\'Tis "it"',
        ["x", "y"],
        True,
    )
    assert (second["title"], second["categories"], second["available"]) == ("1917", ["x|y"], False)
    assert first["vector"] == second["vector"] == pytest.approx([0.6, 0.8])


def test_a_point_beside_decimal_commas_is_ambiguous(shell):
    with pytest.raises(SystemExit, match=r"1\.200 could mark thousands"):
        shell.load("events", "user;item;time;weight;duration\na;b;1773480600;1,5;1.200\n")
