"""The `system2` command. Each subcommand's module is imported only when it runs."""

import argparse
import importlib
import io
import sys
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path

from app.errors import INTERRUPTED, OperatorError


def whole_number(lowest: int, highest: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not lowest <= int(text) <= highest:
            raise argparse.ArgumentTypeError(f"must be a whole number from {lowest} to {highest}")
        return int(text)

    return parse


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="system2",
        description="A recommendation service that learns from when people come back.",
        epilog="Settings are SYSTEM2_* environment variables: see docs/settings.md in the source.",
    )
    top.add_argument("--version", action="version", version=f"system2 {version('system2')}")
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    serve = command("serve", "Serve the API, with a refit worker beside it.")
    serve.add_argument("--host", default="127.0.0.1", help="other hosts need SYSTEM2_API_KEY")
    serve.add_argument("--port", type=whole_number(1, 65535), default=8000)
    serve.add_argument("--workers", type=whole_number(1, 256), default=1, help="API processes")
    serve.add_argument("--no-refit", action="store_true", help="start no refit worker")

    demo = command("demo", "Serve a made-up magazine from a throw-away database.")
    demo.add_argument("--port", type=whole_number(1, 65535), help="8000, or any free one")

    worker = command("worker", "Run the refit jobs alone. Starting several is safe.")
    worker.add_argument("--scheduler", metavar="ADDRESS", help="fit users on this Dask cluster")
    worker.add_argument(
        "--heartbeat", type=Path, metavar="FILE", help="touch this while the database answers"
    )

    refit = command("refit", "Run one full refit in the foreground.")
    refit.add_argument("--model", choices=["returns", "next"], default="returns")

    load = command("import", "Load a CSV, TSV, JSON Lines, Parquet or xlsx file. Safe to repeat.")
    load.add_argument(
        "kind",
        choices=[
            "items",
            "events",
            "arrivals",
            "users",
            "merges",
            "scenarios",
            "experiments",
            "lists",
            "list_days",
            "erasures",
        ],
    )
    load.add_argument("file", type=Path)
    load.add_argument(
        "--column",
        action="append",
        default=[],
        metavar="FIELD=NAME",
        help="map a column or a dotted path; repeat for a fallback; no NAME leaves the field out",
    )
    load.add_argument(
        "--attributes",
        action="append",
        default=[],
        metavar="A,B:KIND",
        help="columns to keep as attributes; KIND is number, text, flag or list, if need be",
    )
    load.add_argument("--header", metavar="A,B,C", help="the columns of a file that has no header")
    load.add_argument("--separator", help="found from the header if it is , ; | :: or a tab")
    load.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16")
    load.add_argument("--sheet", help="of a workbook")
    load.add_argument("--dates", choices=["day-first", "month-first", "unix", "excel"])
    load.add_argument(
        "--ids", choices=["keep", "whole"], help="take NULL and 100.0 as written, or 100.0 as 100"
    )
    load.add_argument("--list-separators", metavar="CHARACTERS", help="in a cell, besides |")
    load.add_argument("--skip-bad-rows", action="store_true", help="list them, and store the rest")
    load.add_argument(
        "--replace-vectors", action="store_true", help="swap all supplied vectors at once"
    )

    save = command(
        "export", "Write a CSV, TSV, JSON Lines or Parquet file, or all held on one user."
    )
    save.add_argument(
        "kind",
        nargs="?",
        help="a kind that import takes, models or recommendations",
    )
    save.add_argument("file", nargs="?", type=Path)
    whose = save.add_mutually_exclusive_group()
    whose.add_argument("--user", metavar="ID", help="only theirs; with no kind, all of it as JSON")
    whose.add_argument("--users", type=Path, metavar="FILE", help="recommendations for these only")
    whose.add_argument(
        "--drifting", type=whole_number(1, 10**9), metavar="N", help="or for the first N who drift"
    )
    save.add_argument(
        "--no-record",
        dest="record",
        action="store_false",
        help="a preview: deal no arms, count no lists",
    )
    save.add_argument("--n", type=whole_number(1, 1000), help="recommendations a user; 10")
    save.add_argument("--scenario", metavar="NAME", help="of the recommendations")
    save.add_argument("--objective", help="of the recommendations, outside any experiment")

    evaluate = command("evaluate", "Score the models on a time split of the log. Changes nothing.")
    evaluate.add_argument("--json", action="store_true", dest="as_json", help="for programs")
    evaluate.add_argument("--html", type=Path, metavar="FILE", help="write a report with plots")

    backup = command("backup", "Copy a SQLite database as of one moment, even while it is in use.")
    backup.add_argument("file", type=Path)

    prune = command("prune", "Delete the events and arrivals from before a time.")
    prune.add_argument("--before", required=True, metavar="TIME", help="RFC 3339 or Unix seconds")
    return top


def main(argv: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # ids may be in any script, whatever the terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    run_command(**vars(parser().parse_args(argv)))


def run_command(command: str, **options: object) -> None:
    try:
        importlib.import_module(f"app.cli.{command}").run(**options)
    except OperatorError as error:
        sys.exit(f"system2: {error}")
    except Exception as error:
        from app.store.database import UNAVAILABLE, cause

        if not isinstance(error, UNAVAILABLE):
            raise
        sys.exit(f"system2: the database failed: {cause(error)}. The command is safe to run again.")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
