import random
import sqlite3
from contextlib import closing

import numpy as np
import pytest

from app import times
from app.data.attributes import kind_of
from app.data.catalogue import COLUMNS
from app.data.filters.checking import check_filter
from app.data.filters.masks import Evaluation
from app.data.filters.syntax import FilterError, both, parse
from tests.samples import catalogue_of

NUMBERS, TEXTS = [-1.5, 0.0, 1.0, 2.0, 1990.0], ["", "a", "B", "O'Neil", "é", "ab"]
VALUES = {"x": NUMBERS, "y": NUMBERS, "s": TEXTS, "t": TEXTS, "on_sale": [True, False]}
USER = {"x": 1.0, "s": "a"}  # and no y or t
NOW = times.parse("2026-03-11")


def passing(catalogue, text, user=USER, source=None):
    return np.flatnonzero(Evaluation(catalogue, NOW, user, source).passing(parse(text))).tolist()


def literal(value):
    return "'{}'".format(value.replace("'", "''")) if isinstance(value, str) else str(value)


def random_value(rng, names, depth):
    if names == "xy" and depth and rng.random() < 0.3:
        one, other = (random_value(rng, names, depth - 1) for _ in range(2))
        sign = rng.choice("+-*/")
        return rng.choice(
            [f"{one} {sign} {other}", f"({one} {sign} {other})", f"abs({one})", f"- {one}"]
        )
    name = rng.choice(names)
    forms = [
        name,
        f'"{name}"',
        f"user.{name}",
        f"source.{name}",
        literal(rng.choice(VALUES[name])),
        "NULL",
    ]
    return rng.choices(forms, [6, 1, 2, 2, 5, 0.3])[0]


def random_filter(rng, depth):
    if depth and rng.random() < 0.6:
        one, other = random_filter(rng, depth - 1), random_filter(rng, depth - 1)
        return rng.choice(
            [f"{one} AND {other}", f"{one} or {other}", f"NOT ({one})", f"not {one}", f"({one})"]
        )
    names, maybe_not = rng.choice(["xy", "st"]), rng.choice(["", "NOT "])
    one, low, high = (random_value(rng, names, 2) for _ in range(3))
    entries = rng.sample([*map(literal, VALUES[names[0]]), "NULL"], rng.randrange(4))
    comparison = f"{one} {rng.choice(['=', '==', '!=', '<>', '<', '<=', '>', '>='])} {low}"
    tests = [f"{one} {maybe_not}IN ({', '.join(entries)})", f"{one} IS {maybe_not}NULL"]
    tests += [f"{one} {maybe_not}BETWEEN {low} AND {high}", "on_sale", "on_sale = FALSE"]
    return rng.choice([comparison] * 4 + tests)


def test_random_filters_pass_what_they_do_in_sqlite():
    rng = random.Random(0)

    def random_row():
        return {name: rng.choice(values) for name, values in VALUES.items() if rng.random() < 0.75}

    rows = [random_row() for _ in range(60)]
    catalogue = catalogue_of(len(rows), attributes=[random_row() for _ in rows[:30]] + rows[30:])
    changes = {name: [None] * 30 for name in COLUMNS} | {"key": range(30), "attributes": rows[:30]}
    catalogue = catalogue.with_items(changes)
    known = {(owner, n): {kind_of(VALUES[n][0])} for owner in ("item", "user") for n in VALUES}
    sizes = set()
    with closing(sqlite3.connect(":memory:")) as database:
        database.execute(f"CREATE TABLE items (key, {', '.join(VALUES)})")
        cells = [(key, *map(row.get, VALUES)) for key, row in enumerate(rows)]
        database.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?)", cells)
        for _ in range(3_000):
            text, source = random_filter(rng, 3), rng.randrange(len(rows))
            check_filter(text, known, has_source=True)
            in_sql = text
            for name in VALUES:
                for owner, row in (("user", USER), ("source", rows[source])):
                    value = literal(row[name]) if name in row else "NULL"
                    in_sql = in_sql.replace(f"{owner}.{name}", f"({value})")
            expected = [key for (key,) in database.execute(f"SELECT key FROM items WHERE {in_sql}")]
            assert passing(catalogue, text, source=source) == expected, text
            sizes.add(len(expected))
    assert len(sizes) > 50


FILMS = catalogue_of(
    4,
    posted=[True, True, True, False],
    categories=[["Horror", "Drama"], ["Comedy"], None, None],
    published_at=[times.parse("2026-03-01"), times.parse("2026-03-10"), None, None],
    created_at=[0] * 4,
    attributes=[
        {
            "tags": ["a", "b"],
            "main": "drama",
            "year": 1,
            "seen": "2026-03-09",
            "lat": 48.8566,
            "lon": 2.3522,
        },
        {
            "tags": [],
            "main": "drama",
            "year": "old",
            "seen": 1_767_225_600_000,
            "lat": 0,
            "lon": 179.99,
        },
        {"android name": 3},
        None,
    ],
)


@pytest.mark.parametrize(
    ("text", "keys"),
    [
        ("'horror' IN categories", [0]),
        ("NOT ('Horror' IN categories)", [1, 2]),
        ("categories IS NULL", [2, 3]),
        ("categories IN ('comedy', 'Drama')", [0, 1]),
        ("categories IN user.likes", [1]),
        ("'Comedy' IN user.likes", [0, 1, 2, 3]),
        ("categories NOT IN user.missing", []),
        ("main IN categories", [0]),
        ("'a' NOT IN tags", [1]),
        ("tags IN source.tags AND categories IN source.categories", [0]),
        ("year != 2", [0]),
        ("NOT year = 'new'", [1]),
        ("item_id IN ('1', '3') OR item_id < '1'", [0, 1, 3]),
        ('"android name" > 2', [2]),
        ("age_days < 2", [1]),
        ("age_days(published_at) = 10", [0]),
        ("published_at > '2026-03-05' OR published_at = source.published_at", [0, 1]),
        ("age_days(seen) < 3", [0]),
        ("age_days(seen) = 69", [1]),
        ("age_days(user.born) > 365 AND main = 'drama'", [0, 1]),
        # Paris to London, and across the date line.
        ("distance_km(lat, lon, 51.5074, -0.1278) BETWEEN 343 AND 344", [0]),
        (f"abs(distance_km(lat, lon, 0, -179.99) - {0.02 * 40_030 / 360}) < 0.01", [1]),
    ],
)
def test_lists_ages_and_distances(text, keys):
    assert passing(FILMS, text, {"likes": ["Comedy"], "born": "2020-01-01"}, source=0) == keys


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("year > 1 AND yaer < 2", r"character 14: .*'yaer'.*Did you mean 'year'"),
        ("year < user.budgte", r"no user .*Did you mean 'budget'"),
        ('brand = "Acme"', "single quotes"),
        ("year >= '1990'", "year is a number, but '1990' is text"),
        ("categories = 'Horror'", "IN list"),
        ("year", "where a condition is needed"),
        ("year >", "character 7: .*ends too soon"),
        ("", "ends too soon"),
        ("brand = 'O'Neil'", "character 12"),
        ("year > 1 && year < 2", "write AND"),
        ("year > 1; DROP TABLE items", "character 9"),
        ("__import__('os') > 1", "is not one of"),
        ("distance_km(year) < 1", "takes 4"),
        ("published_at > 2000", "not a time"),
        ("published_at > 'soon'", "not a time"),
        ("year = source.year", "/similar"),
        ("(" * 33 + "year > 1" + ")" * 33, "nested"),
        ("NOT " * 900 + "year > 1", "nested"),
        ("year" + "+1" * 900 + ">1", "nested"),
        (" OR ".join(["year = 1"] * 400), "characters long"),
    ],
)
def test_a_mistake_is_named(text, said):
    known = {
        ("item", "year"): {"number"},
        ("item", "brand"): {"text"},
        ("user", "budget"): {"number"},
    }
    with pytest.raises(FilterError, match=said):
        check_filter(text, known)


def test_two_filters_joined_hold_where_both_do():
    assert passing(FILMS, both("year = 1 OR year = 'old'", "lat < 1 OR lat > 80")) == [1]
