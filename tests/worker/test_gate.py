"""A generation is served only if it is sound."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
import pytest

from app.errors import OperatorError
from app.models.quick.model import QuickModel
from app.models.returns import estimators
from app.worker import schedule
from tests.samples import shop

USERS = [f"u{number}" for number in range(30)]


@pytest.fixture
def fitted(service):
    shop(service, users=USERS, visits=10)
    service.work()
    return service


def served_generation(service):
    return service.snapshot().versions.generation


def fail_fits(monkeypatch, n_users, raises):
    fit = estimators.UserFitter.__call__

    def failing(self, visits):
        models, chosen = fit(self, visits), visits.user_keys <= n_users
        if raises and chosen.any():
            raise ArithmeticError("on purpose")
        models.base_rate[chosen] = np.nan
        return models

    monkeypatch.setattr(estimators.UserFitter, "__call__", failing)


@pytest.mark.parametrize("raises", [False, True], ids=["not finite", "exception"])
@pytest.mark.parametrize(("failures", "published"), [(30, False), (4, False), (3, True)])
def test_too_many_failed_fits_keep_the_last_generation(
    fitted, monkeypatch, failures, published, raises
):
    generation, before = served_generation(fitted), fitted.get("/recommend/stranger")
    fail_fits(monkeypatch, failures, raises)
    with suppress(OperatorError):
        fitted.refit()
    assert (served_generation(fitted) != generation) == published
    assert f"failed for {failures} " in fitted.get("/status")["last_error"]
    if not published:
        assert fitted.get("/recommend/stranger") == before
        assert fitted.get("/recommend/u0")["source"] == "personal"


def test_the_command_fails_with_the_cause(fitted, monkeypatch, shell):
    fail_fits(monkeypatch, 30, raises=True)
    monkeypatch.setattr("os._exit", pytest.fail)
    with pytest.raises(SystemExit, match=r"not published.*on purpose"):
        shell.run("refit")


def test_a_model_that_is_not_a_number_is_not_published(fitted, monkeypatch):
    generation, fit = served_generation(fitted), QuickModel.fit
    monkeypatch.setattr(
        QuickModel, "fit", lambda *given: replace(fit(*given), newcomer_appeal=np.nan)
    )
    with pytest.raises(OperatorError, match=r"quick\.newcomer_appeal is not a number"):
        fitted.refit()
    assert served_generation(fitted) == generation


def test_a_first_generation_that_fails_is_tried_again_after_a_rest(service, monkeypatch):
    shop(service, users=["ada"])
    with monkeypatch.context() as patch:
        fail_fits(patch, 1, raises=False)
        with pytest.raises(OperatorError, match="not published"):
            service.work()
    assert service.get("/recommend/ada")["source"] == "popular"
    assert not service.work()
    monkeypatch.setattr(schedule, "RETRY_AFTER", 0)
    assert service.work()
    assert service.get("/recommend/ada")["source"] == "personal"
