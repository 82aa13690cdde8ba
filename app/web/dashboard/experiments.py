"""Pages that start, read and end experiments."""

from collections.abc import Sequence
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import ValidationError
from starlette.datastructures import QueryParams

from app.data.records import Id
from app.errors import Conflict, OperatorError
from app.recommend.arms import Experiment
from app.serving import experiments
from app.store.scenarios import read_scenarios
from app.web.dashboard.forms import complaints, typed
from app.web.dashboard.render import address, page
from app.web.dashboard.signin import Form
from app.web.service import service_of

ARM_ROWS = range(1, 5)
BLANK = QueryParams(arm_1="usual", arm_2="new")

router = APIRouter()


@router.get("/dashboard/experiments")
def experiments_page(request: Request) -> Response:
    return _all(request, 200, BLANK)


@router.post("/dashboard/experiments")
def start(request: Request, form: Form) -> Response:
    try:
        experiment = Experiment.model_validate(_plan(form))
        experiments.start_experiment(service_of(request), experiment)
    except (ValidationError, OperatorError) as error:
        return _all(request, 409 if isinstance(error, Conflict) else 422, form, complaints(error))
    return RedirectResponse(address("experiment", name=experiment.name), 303)


@router.get("/dashboard/experiment")
def experiment_page(request: Request, name: Id) -> Response:
    if (found := experiments.one_experiment(service_of(request), name, for_page=True)) is None:
        return page(request, "failure", 404, message="No experiment has this name.")
    return page(request, "experiment", experiment=found)


@router.post("/dashboard/experiment/end")
def end(request: Request, name: Id, _: Form) -> Response:
    experiments.end_experiment(service_of(request), name)
    return RedirectResponse(address("experiment", name=name), 303)


def _all(
    request: Request, status: int, form: QueryParams, mistakes: Sequence[str] = ()
) -> Response:
    service = service_of(request)
    with service.database.read() as connection:
        scenarios = read_scenarios(connection)
    return page(
        request,
        "experiments",
        status,
        experiments=experiments.all_experiments(service, for_page=True),
        chosen=experiments.callers_arms(service),
        scenarios=scenarios,
        form=form,
        arm_rows=ARM_ROWS,
        mistakes=mistakes,
    )


def _plan(form: QueryParams) -> dict[str, Any]:
    arms, shares = {}, {}
    for row in ARM_ROWS:
        parameters = {n: one for n in ("objective", "scenario") if (one := form.get(f"{n}_{row}"))}
        if (name := form.get(f"arm_{row}", "").strip()) in arms:
            raise OperatorError(f"two arms are named {name!r}")
        if name:
            arms[name], shares[name] = (
                parameters,
                typed(form.get(f"share_{row}") or "1", is_share=True),
            )
        elif parameters:
            raise OperatorError(f"arm {row} needs a name")
    if len(arms) < 2:
        raise OperatorError("name two arms or more")
    plan = {"name": form.get("name", "").strip(), "arms": arms, "shares": shares}
    return plan | {name: form[name] for name in ("measure", "scenario") if form.get(name)}
