"""The `system2` command. Each subcommand's module is imported only when it runs."""

import argparse
import importlib
import sys
from collections.abc import Callable
from pathlib import Path

from app.errors import OperatorError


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
        epilog="Settings are SYSTEM2_* environment variables: see docs/settings.md.",
    )
    commands = top.add_subparsers(dest="command", required=True)

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    serve = command("serve", "Serve the API, with a refit worker beside it.")
    serve.add_argument("--host", default="127.0.0.1", help="other hosts need SYSTEM2_API_KEY")
    serve.add_argument("--port", type=whole_number(1, 65535), default=8000)
    serve.add_argument("--workers", type=whole_number(1, 256), default=1, help="API processes")
    serve.add_argument("--no-refit", action="store_true", help="start no refit worker")

    demo = command("demo", "Serve a throw-away database with synthetic users, and stay up.")
    demo.add_argument("--port", type=whole_number(1, 65535), help="8000, or any free one")

    worker = command("worker", "Run the refit jobs alone. Starting several is safe.")
    worker.add_argument(
        "--heartbeat", type=Path, metavar="FILE", help="touch this while the database answers"
    )

    refit = command("refit", "Run one full refit in the foreground.")
    refit.add_argument("--model", choices=["returns", "next"], default="returns")
    return top


def main(argv: list[str] | None = None) -> None:
    options = vars(parser().parse_args(argv))
    try:
        importlib.import_module(f"app.commands.{options.pop('command')}").run(**options)
    except OperatorError as error:
        sys.exit(f"system2: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
