"""Puts the dashboard together."""

from fastapi import Depends, FastAPI

from app.web.dashboard import experiments, items, overview, scenarios, signin, users

MAX_FORM_BYTES = 2**20


def add_dashboard(app: FastAPI) -> None:
    app.include_router(signin.router, max_body_size=MAX_FORM_BYTES)
    for module in (overview, users, items, scenarios, experiments):
        app.include_router(
            module.router,
            dependencies=[Depends(signin.signed_in)],
            include_in_schema=False,
            max_body_size=MAX_FORM_BYTES,
        )
    app.add_exception_handler(signin.SignedOut, signin.ask_to_sign_in)
