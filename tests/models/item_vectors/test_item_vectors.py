import numpy as np
import pytest

from app.arrays import unit
from app.data.terms import words
from app.models.factorise import leading_directions
from tests.samples import DAY, event

TOPICS = ("cats", "jazz", "ships")


def topical_events():
    rng = np.random.default_rng(0)
    return [
        event(f"u{user}", f"{TOPICS[user % 3]}-{rng.integers(25)}", day * DAY)
        for user in range(120)
        for day in range(12)
    ]


def topics_near(service, item):
    return {other.partition("-")[0] for other in service.ids(f"/similar/{item}", n=5)}


def vectors(service, items):
    return np.array([service.get(f"/items/{item}")["vector"] for item in items])


def test_leading_directions_equal_a_full_svd():
    rng = np.random.default_rng(0)
    matrix = (rng.normal(size=(200, 60)) * 0.8 ** np.arange(60)).astype(np.float32)
    directions, energies = leading_directions(matrix, 5)
    _, values, right = np.linalg.svd(matrix)
    np.testing.assert_allclose(energies, values[:5] ** 2, rtol=1e-4)
    np.testing.assert_allclose(np.abs(right[:5] @ directions), np.eye(5), atol=1e-3)


def test_titles_split_into_words_in_any_script():
    assert words("The Fantômas (1913)") == ["the", "fantômas", "1913"]
    assert words("机器学习 \uff21\uff29") == ["ai", "机器", "器学", "学习"]


def test_items_with_one_audience_are_close_and_stay_in_place(service):
    service.post("/events", topical_events())
    service.refit()
    items = [f"{topic}-0" for topic in TOPICS]
    before = vectors(service, items)
    assert np.linalg.norm(before, axis=1) == pytest.approx(1, abs=1e-5)
    assert [topics_near(service, item) for item in items] == [{topic} for topic in TOPICS]
    service.post("/events", [event("u0", "aardvarks-1"), event("u1", "aardvarks-2")])
    service.refit()
    assert (before * vectors(service, items)).sum(axis=1).min() > 0.9


def test_text_places_an_item_with_no_events(service):
    service.post("/events", topical_events())
    described = [{"item_id": f"cats-{i}", "title": f"Cats, part {i}"} for i in range(25)]
    described += [{"item_id": f"jazz-{i}", "categories": ["music"]} for i in range(25)]
    described += [{"item_id": f"ships-{i}"} for i in range(25)]
    cold = [{"item_id": "x", "title": "More cats"}, {"item_id": "y", "categories": ["music"]}]
    service.post("/items", described + cold)
    service.refit()
    assert (topics_near(service, "x"), topics_near(service, "y")) == ({"cats"}, {"jazz"})


@pytest.mark.parametrize("dimensions", [3, 4_096])
def test_items_without_a_vector_join_the_supplied_space(service, dimensions):
    centres = dict(
        zip(TOPICS, unit(np.random.default_rng(0).normal(size=(3, dimensions))), strict=True)
    )
    service.post("/events", topical_events())
    for topic, centre in centres.items():
        rows = [
            {"item_id": f"{topic}-{i}", "vector": centre.tolist() if i < 8 else None}
            for i in range(25)
        ]
        service.post("/items", rows)
    service.refit()
    for topic, centre in centres.items():
        assert (vectors(service, [f"{topic}-{i}" for i in range(8, 25)]) @ centre).mean() > 0.8
    assert len(service.get("/users/u0")["model"]["utility"]) == dimensions
