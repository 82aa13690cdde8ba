"""Memory of a running service."""

import subprocess
import time
from contextlib import suppress
from pathlib import Path

import psutil

from app.cli.local import SYSTEM2, environment


def peak_megabytes(pid: int) -> list[float]:
    """The highest resident size that a process and each of its descendants has reached (Linux)."""
    family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    statuses = (Path(f"/proc/{member}/status").read_text() for member in family)
    return [int(status.split("VmHWM:")[1].split()[0]) / 1024 for status in statuses]


def run_measured(database_url: str, *arguments: object, **settings: str) -> tuple[float, float]:
    """Run a system2 command, and give its seconds and its processes' summed peak megabytes."""
    env, started, peak = environment(database_url, **settings), time.monotonic(), 0.0
    command = [*SYSTEM2, *map(str, arguments)]
    # The peak is polled, because the figure that wait() gives starts from this process's own.
    with subprocess.Popen(
        command, env=env | {"TQDM_DISABLE": "1"}, stdout=subprocess.DEVNULL
    ) as process:
        while process.poll() is None:
            with suppress(OSError, IndexError, psutil.Error):
                peak = max(peak, sum(peak_megabytes(process.pid)))
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.1)
    assert process.returncode == 0, f"system2 {arguments[0]} failed"
    return time.monotonic() - started, peak
