"""A service in a process of its own, for the demo, the benchmarks and the tests."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import httpx

from app.errors import OperatorError

START_SECONDS = 60


@dataclass(frozen=True)
class LocalService:
    url: str
    process: "subprocess.Popen[bytes]"
    client: httpx.Client


def free_port(preferred: int = 0) -> int:
    try:
        listener = socket.create_server(("127.0.0.1", preferred))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        return listener.getsockname()[1]


def environment(database_url: str, **settings: str) -> dict[str, str]:
    """This process's environment, with no settings but the given ones."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("SYSTEM2_")}
    chosen = {"database_url": database_url} | settings
    return kept | {f"SYSTEM2_{name.upper()}": value for name, value in chosen.items()}


# -P, because a folder named `app` in the working directory would otherwise be imported as ours.
SYSTEM2 = [sys.executable, "-P", "-m", "app"]


@contextmanager
def local_service(
    database_url: str, *options: str, port: int | None = None, **settings: str
) -> Iterator[LocalService]:
    port = port or free_port()
    command, url = [*SYSTEM2, "serve", "--port", str(port), *options], f"http://127.0.0.1:{port}"
    with (
        subprocess.Popen(command, env=environment(database_url, **settings)) as process,
        httpx.Client(base_url=url, timeout=None, trust_env=False) as client,
    ):
        try:
            deadline = time.monotonic() + START_SECONDS
            while not is_ready(client):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise OperatorError("the service did not start")
                time.sleep(0.05)
            yield LocalService(url, process, client)
        finally:
            process.terminate()


def is_ready(client: httpx.Client) -> bool:
    try:
        return client.get("/readyz").is_success
    except httpx.TransportError:
        return False
