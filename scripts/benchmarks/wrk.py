"""Load from wrk, and the bare FastAPI app that the service is measured against."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastapi import FastAPI

from app.cli.local import free_port

bare = FastAPI()


@bare.get("/")
async def empty() -> None:
    return None


@contextmanager
def bare_service() -> Iterator[str]:
    port = str(free_port())
    command = [
        sys.executable,
        "-m",
        "uvicorn",
        f"{__name__}:bare",
        "--port",
        port,
        "--no-access-log",
    ]
    with subprocess.Popen(
        [*command, "--log-level", "error"], cwd=Path(__file__).parents[1]
    ) as server:
        try:
            time.sleep(2)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.terminate()


@dataclass(frozen=True)
class Load:
    per_second: float
    p99_ms: float


_REPORT = """
done = function(all, latency)
  local failed = all.errors.status + all.errors.timeout + all.errors.read
  local rate = all.requests / all.duration * 1e6
  print(string.format("[%f, %f, %d]", rate, latency:percentile(99) / 1e3, failed))
end"""


def wrk(url: str, request: str, clients: int = 32, seconds: int = 5) -> Load:
    """`request` is a Lua expression for the arguments of wrk.format; `n` counts requests."""
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(
            f"n = 0\nrequest = function() n = n + 1; return wrk.format({request}) end{_REPORT}"
        )
        script.flush()
        command = ["wrk", "-t1", f"-c{clients}", f"-d{seconds}s", "-s", script.name, url]
        per_second, p99, failed = json.loads(subprocess.check_output(command).splitlines()[-1])
    assert failed == 0, f"{failed} requests failed"
    return Load(per_second, p99)


def bare_rate() -> float:
    with bare_service() as url:
        return wrk(url, '"GET", "/"').per_second
