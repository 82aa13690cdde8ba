"""Fills the templates. Everything is escaped, since ids and titles come from callers."""

from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from app.analysis.tables import arms_table
from app.web.dashboard import wording

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'unsafe-inline'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}

_TEMPLATES = Environment(
    loader=PackageLoader("app.web.dashboard"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)


def address(name: str, /, **query: Any) -> str:
    named = urlencode({key: value for key, value in query.items() if value not in (None, "")})
    return f"/dashboard/{name}" + (f"?{named}" if named else "")


_TEMPLATES.filters |= wording.FILTERS
_TEMPLATES.globals |= {"address": address, "arms_table": arms_table, "words": wording}


def render(template: str, /, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)


def page(request: Request, template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    session = getattr(request.state, "session", None)
    token = session.form_token if session else ""
    return HTMLResponse(render(template, token=token, **values), status, _HEADERS)
