"""Each declared field works on every route, with no line of its own anywhere else."""

import pytest

from app.data.items import HTTP_FIELDS

SAMPLES = {
    "object": {"year": 1999},
    "text": "Amélie",
    "texts": ["a", "b"],
    "numbers": [0, 1],
    "time": "2026-03-01T10:00:00Z",
    "flag": False,
}


@pytest.mark.parametrize("database_url", ["sqlite"], indirect=True)
@pytest.mark.parametrize("field", HTTP_FIELDS, ids=lambda field: field.name)
def test_a_field_is_posted_exported_cleared_and_imported(service, shell, tmp_path, field):
    value, file = SAMPLES[field.kind], tmp_path / "items.csv"
    service.post("/items", {"item_id": "a", field.name: value})
    shell.run("export", "items", file)
    service.post("/items", {"item_id": "a", field.name: None})
    assert service.get("/items/a")[field.name] in (field.blank, [], {})
    shell.run("import", "items", file)
    assert service.get("/items/a")[field.name] == value
