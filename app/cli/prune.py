"""system2 prune"""

from app import times
from app.cli.start import start, unwind_on_sigterm
from app.errors import OperatorError
from app.results.lists import close_days
from app.store.erasure import prune
from app.store.jobs import request_generation


def run(before: str) -> None:
    try:
        moment = times.parse(before)
    except ValueError as error:
        raise OperatorError(f"--before: {error}") from None
    if before.isdecimal() and moment < 1_000 * times.DAY:
        raise OperatorError(
            f"--before: {before} would be seconds after 1970; give a date, such as 2026-01-01"
        )
    if moment > times.now():
        raise OperatorError(
            f"--before: {times.to_text(moment)} is in the future, and would delete everything"
        )
    unwind_on_sigterm(exit_code=143)
    _, database = start()
    close_days(database, moment)  # while the events that those lists earned are still there
    removed = sum(prune(database, moment))
    for job in ("returns", "next") if removed else ():
        request_generation(database, job)
    print(f"Deleted {removed:,} events and arrivals from before {times.to_text(moment)}.")
