"""Memory of a running service."""

import subprocess
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from app.cli.local import SYSTEM2, environment


def peak_megabytes(pid: int) -> list[float]:
    """The highest resident size that a process and each of its descendants has reached (Linux)."""
    family = [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]
    statuses = (Path(f"/proc/{member}/status").read_text() for member in family)
    return [int(status.split("VmHWM:")[1].split()[0]) / 1024 for status in statuses]


def megabytes_now(pid: int) -> float:
    """Of a process and its descendants, with the pages that they share counted once (Linux)."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return sum(member.memory_full_info().pss for member in family) / 2**20


@contextmanager
def watching_memory(pid: int) -> Iterator[list[tuple[float, float]]]:
    """Gives a list that fills with the sum of the peaks, and the megabytes now."""
    readings, stopping = list[tuple[float, float]](), threading.Event()

    def watch() -> None:
        while not stopping.wait(0.1):
            with suppress(OSError, IndexError, psutil.Error):  # a process has just ended
                readings.append((sum(peak_megabytes(pid)), megabytes_now(pid)))

    with ThreadPoolExecutor() as thread:
        thread.submit(watch)
        try:
            yield readings
        finally:
            stopping.set()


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
