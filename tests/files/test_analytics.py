"""Exports shaped as GA4, Segment, Mixpanel and Amplitude write them."""

import gzip
import io
import json
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from tests.samples import START

WHEN = "2026-01-01T00:00:00Z"


@pytest.fixture
def shell(sqlite_shell):
    return sqlite_shell


def lines(rows):
    return "\n".join(map(json.dumps, rows))


def stored(shell):
    assert {row["timestamp"] for row in shell.stored()} == {WHEN}
    return {(row["user_id"], row["item_id"], row["event_type"]) for row in shell.stored()}


def ga4(name, items, user=None, article=None):
    value = {"string_value": None, "int_value": article}
    return {
        "event_date": "20260101",
        "event_timestamp": str(START * 10**6),
        "event_name": name,
        "event_params": [{"key": "article" if article else "other", "value": value}],
        "user_id": user,
        "user_pseudo_id": "111.220",
        "items": [{"item_id": item, "price": 1.5} for item in items],
    }


GA4 = [
    ga4("page_view", [], article=7),
    ga4("view_item", ["tea", "(not set)"]),
    ga4("purchase", ["tea", "cup"], user="ada"),
]


@pytest.mark.parametrize("name", ["000000000000", "in.parquet"])
def test_ga4(shell, name):
    file = io.BytesIO()
    pyarrow.parquet.write_table(pyarrow.Table.from_pylist(GA4), file)
    content = file.getvalue() if name.endswith("parquet") else lines(GA4)
    assert "Passed over 1 rows" in shell.load("events", content, name=name)
    bought = {("ada", "tea", "purchase"), ("ada", "cup", "purchase")}
    assert stored(shell) == {("111.220", "tea", "view_item"), *bought}
    shell.load("events", content, "--column", "item_id=event_params.article", name=name)
    assert ("111.220", "7", "page_view") in stored(shell)


def test_segment(shell, sqlite_service):
    def track(number, event, **properties):
        return {
            **{"type": "track", "event": event, "properties": properties, "timestamp": WHEN},
            **{"messageId": f"m{number}", "anonymousId": "c1", "userId": "ada" if number else None},
        }

    rows = [
        {"type": "identify", "userId": "ada", "traits": {}, "timestamp": WHEN},
        track(0, "Product Viewed", product_id="tea"),
        track(1, "Order Completed", products=[{"product_id": "tea"}, {"product_id": 7}]),
        track(2, "Product Removed", product_id="pot"),
    ]
    said = shell.load("events", gzip.compress(lines(rows).encode()), name="1767225600.a1.gz")
    assert "Stored 4" in said
    assert {("c1", "tea", "Product Viewed"), ("ada", "7", "purchase")} < stored(shell)
    assert set(sqlite_service.get("/sessions/ada")["sessions"][0]["items"]) == {"tea", "7"}


def test_mixpanel_with_its_own_name_for_the_item(shell):
    properties = {"distinct_id": "ada", "time": START, "$insert_id": "x", "Film ID": "tea"}
    content = lines([{"event": "Played", "properties": properties}])
    with pytest.raises(SystemExit, match=r"every row's item_id is missing.*--column item_id="):
        shell.load("events", content, name="in.json")
    shell.load("events", content, "--column", "item_id=properties.film_id", name="in.json")
    assert stored(shell) == {("ada", "tea", "Played")}


def test_amplitude_whose_event_id_is_only_a_counter(shell):
    row = {"user_id": "ada", "device_id": "d", "event_id": 1, "event_type": "Play"}
    row |= {"event_time": "2026-01-01 00:00:00.000000", "event_properties": {"item_id": "tea"}}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for hour in range(2):
            content = gzip.compress(lines([row | {"uuid": f"u{hour}"}]).encode())
            archive.writestr(f"1/1_2026-01-01_{hour}#0.json.gz", content)
    assert "Stored 2" in shell.load("events", file.getvalue(), name="export.zip")
    assert stored(shell) == {("ada", "tea", "Play")}


def test_a_column_falls_back_on_the_next_and_a_path_enters_json_in_a_cell(shell):
    content = f'member,cookie,data,time,event_type\n,c1,"{{""sku"": 5}}",{START},view\n'
    options = ["--column", "user_id=member", "--column", "item_id=data.sku"]
    with pytest.raises(SystemExit, match="user_id: is missing from member"):
        shell.load("events", content, *options)
    shell.load("events", content, *options, "--column", "user_id=cookie")
    assert stored(shell) == {("c1", "5", "view")}


def test_a_list_of_plain_ids_and_a_path_that_leads_nowhere(shell):
    row = {
        "user_id": "ada",
        "event_time": WHEN,
        "event_type": "Pay",
        "event_properties": {"sku": ["a", 7]},
    }
    with pytest.raises(SystemExit, match=r"event_properties\.sku"):
        shell.load("events", lines([row]), name="in.json")
    options = [
        "--column",
        "item_id=event_properties.sku",
        "--column",
        "rating=event_properties.ratting",
    ]
    assert "no row has a value for rating" in shell.load(
        "events", lines([row]), *options, name="in.json"
    )
    assert stored(shell) == {("ada", "a", "Pay"), ("ada", "7", "Pay")}
