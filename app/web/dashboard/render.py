"""Fills the templates. Everything is escaped, since ids and titles come from callers."""

import math
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.responses import HTMLResponse

from app.analysis.tables import arms_table, show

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


def _half_life(decay: float) -> str:
    hours = 24 * math.log(2) / decay
    return (
        f"{hours * 60:.0f} min"
        if hours < 1
        else f"{hours:.1f} h"
        if hours < 48
        else f"{hours / 24:,.0f} days"
    )


def _when(moment: str | None) -> str:
    return f"{moment[:10]} {moment[11:16]} UTC" if moment else "never"


_TEMPLATES.filters |= {"show": show, "when": _when}
_TEMPLATES.globals |= {"arms_table": arms_table, "half_life": _half_life}


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)


def page(template: str, status_code: int = 200, **values: Any) -> HTMLResponse:
    return HTMLResponse(render(template, **values), status_code, _HEADERS)
