"""Load from wrk, and the bare FastAPI app that the service is measured against."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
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
    longest_ms: float


_REPORT = """
done = function(all, latency)
  local failed = all.errors.status + all.errors.timeout + all.errors.read
  local rate = all.requests / all.duration * 1e6
  local p99, longest = latency:percentile(99) / 1e3, latency.max / 1e3
  print(string.format("[%f, %f, %f, %d]", rate, p99, longest, failed))
end"""


def wrk(url: str, request: str, clients: int = 32, seconds: int = 5) -> Load:
    """`request` is a Lua expression for the arguments of wrk.format; `n` counts requests."""
    lua = f"n = 0\nrequest = function() n = n + 1; return wrk.format({request}) end"
    return _run(url, lua, 1, clients, seconds)


_PAIRS = """
local threads = 0
setup = function(thread) threads = threads + 1; thread:set("seed", threads) end
init = function() math.randomseed(os.time() * 100 + seed); n = 0 end
request = function()
  n = n + 1
  if n % 2 == 0 then return wrk.format("GET", "/recommend/" .. user .. "?exclude_seen=true") end
  user = math.random() < shared_share and "shared" or users[math.random(#users)]
  local event = '{"user_id": "' .. user .. '", "item_id": "' .. items[math.random(#items)] .. '"}'
  return wrk.format("POST", "/events", {["Content-Type"] = "application/json"}, event)
end
if pause_ms > 0 then delay = function() return math.random(2 * pause_ms) end end"""


def pairs(
    url: str,
    users: Sequence[str],
    items: Sequence[str],
    clients: int = 32,
    seconds: int = 8,
    shared_share: float = 0,
    pause_ms: int = 0,
) -> Load:
    """Each client sends a random user's event, and then asks for their list. Ids must be plain."""
    tables = (f"{{{json.dumps(list(ids))[1:-1]}}}" for ids in (users, items))
    values = (
        f"users, items, shared_share, pause_ms = {', '.join(tables)}, {shared_share}, {pause_ms}"
    )
    # A script's state belongs to its thread, so each client has one.
    load = _run(url, values + _PAIRS, clients, clients, seconds)
    return replace(load, per_second=load.per_second / 2)


def _run(url: str, lua: str, threads: int, clients: int, seconds: int) -> Load:
    with tempfile.NamedTemporaryFile("w", suffix=".lua") as script:
        script.write(lua + _REPORT)
        script.flush()
        command = ["wrk", f"-t{threads}", f"-c{clients}", f"-d{seconds}s", "--timeout=20s"]
        output = subprocess.check_output([*command, "-s", script.name, url])
    *figures, failed = json.loads(output.splitlines()[-1])
    assert failed == 0, f"{failed} requests failed"
    return Load(*figures)


def bare_rate() -> float:
    with bare_service() as url:
        return wrk(url, '"GET", "/"', seconds=3).per_second
