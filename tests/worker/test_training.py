"""When the transformer is trained, and what a failure leaves behind."""

from types import SimpleNamespace

import pytest

from app import times
from app.cli import worker
from app.models.transformer.training import Trainer
from app.store.jobs import request_generation
from tests.samples import DAY, event


@pytest.fixture
def ready(service, monkeypatch):
    """Enough events for a training to be due. It learns nothing, to be quick."""
    monkeypatch.setattr(Trainer, "fit", lambda *_, **__: 1)
    steps = [(user, step) for user in range(200) for step in range(11)]
    service.post("/events", [event(f"u{u}", (u + step) % 30, step * DAY + u) for u, step in steps])
    service.work()
    return service


def trainings_stored(service):
    return service.sql("SELECT count(*) FROM generations WHERE job = 'next'")


def wait(monkeypatch, microseconds):
    later = times.now() + microseconds
    monkeypatch.setattr(times, "now", lambda: later)


def test_a_failing_training_is_tried_three_times_and_leaves_nothing(ready, monkeypatch):
    monkeypatch.setattr(Trainer, "fit", lambda *_, **__: 1 / 0)
    for _ in range(3):
        with pytest.raises(ZeroDivisionError):
            ready.work_on_transformer()
        assert trainings_stored(ready) == 0
        assert not ready.work_on_transformer()
        wait(monkeypatch, times.HOUR)
    assert not ready.work_on_transformer()
    assert "ZeroDivisionError" in ready.get("/status")["last_error"]

    monkeypatch.setattr(Trainer, "fit", lambda *_, **__: 1)
    wait(monkeypatch, times.DAY)
    assert ready.work_on_transformer()
    assert ready.get("/status")["last_error"] is None


def test_another_kind_of_session_starts_a_training_and_no_generation(ready, start_service):
    assert ready.work_on_transformer()
    assert not start_service().work_on_transformer()
    changed = start_service(sessions="time")
    assert not changed.work()
    assert changed.work_on_transformer()
    assert not changed.work_on_transformer()
    assert trainings_stored(ready) == 1


def test_a_request_whose_training_is_killed_is_not_run_for_ever(ready, monkeypatch):
    started = []
    killed = SimpleNamespace(start=lambda: started.append(1), join=lambda: None, exitcode=-9)
    context = SimpleNamespace(Process=lambda **_: killed)
    monkeypatch.setattr(worker.multiprocessing, "get_context", lambda _: context)
    request_generation(ready.database, "next")
    for _ in range(2):
        worker.train_if_due(ready.database)
    assert len(started) == 1
    assert "killed by signal 9" in ready.get("/status")["last_error"]
