"""Processes and traffic for the fault checks."""

import itertools
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import httpx

from app.cli.local import SYSTEM2, environment, free_port, is_ready
from app.store.dump import dump_events
from app.store.migrate import open_database

BATCH, WRITERS, USERS = 20, 3, 50


def wait_for(check: Callable[[], object], seconds: float = 90) -> float:
    started = time.monotonic()
    while not check():
        if time.monotonic() - started > seconds:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.05)
    return time.monotonic() - started


class Cluster:
    """One API and any number of workers, each of which can be killed alone."""

    def __init__(self, url: str) -> None:
        self.url, self._port = url, free_port()
        self._started: list[subprocess.Popen[bytes]] = []
        self.client = httpx.Client(
            base_url=f"http://127.0.0.1:{self._port}", timeout=60, trust_env=False
        )

    def run(self, *arguments: str) -> "subprocess.Popen[bytes]":
        env = environment(self.url, log_level="error")
        self._started.append(
            subprocess.Popen([*SYSTEM2, *arguments], env=env, stdout=subprocess.DEVNULL)
        )
        return self._started[-1]

    def start_api(self, processes: int = 1) -> "subprocess.Popen[bytes]":
        api = self.run(
            "serve", "--no-refit", "--port", str(self._port), "--workers", str(processes)
        )
        wait_for(lambda: is_ready(self.client))
        return api

    def wait_until_fitted(self) -> None:
        wait_for(lambda: self.client.get("/status").json().get("pending_users") == 0)
        for user in range(USERS):
            time.sleep(0 if user else 1)
            held = self.client.get(f"/users/u{user}").json()
            assert held["model"]["visits"] == held["visits"], f"u{user} is not fitted"

    def close(self) -> None:
        for process in self._started:
            process.kill()
            process.wait()
        self.client.close()


class Load:
    """Writers who number every batch, and a reader who can tell if a list mixes generations."""

    def __init__(self, cluster: Cluster, pause: float) -> None:
        self._cluster, self._pause = cluster, pause
        self._numbers, self.stop = itertools.count(), threading.Event()
        self.acknowledged: list[int] = []
        self.statuses: Counter[int] = Counter()
        self.generations_seen: set[str] = set()

    def write(self) -> None:
        while not self.stop.wait(self._pause):
            number = next(self._numbers)
            rows = [
                {
                    "user_id": f"u{(number + 7 * row) % USERS}",
                    "item_id": f"i{(number * 31 + row * row) % 97}",
                    "timestamp": 1.6e9 + 600 * number,
                    "event_id": f"{number}/{row}",
                }
                for row in range(BATCH)
            ]
            with suppress(httpx.TransportError):
                reply = self._cluster.client.post("/events", json=rows)
                self.statuses[reply.status_code] += 1
                assert reply.is_success or (
                    reply.status_code == 503 and reply.headers["retry-after"]
                )
                self.acknowledged += [number] * reply.is_success

    def read(self) -> None:
        # The probe has opened one item, whose learned vector moves with every generation. While
        # lists rest on taste, its score is 1/2 only if fit and vector are from the same one.
        while not self.stop.wait(0.02):
            with suppress(httpx.TransportError):
                reply = self._cluster.client.get("/recommend/probe?objective=utility&n=1").json()
                if reply.get("source") == "personal" and reply["basis"] == "taste":
                    score = reply["items"][0]["score"]
                    assert abs(score - 0.5) < 2e-6, f"mixed: {reply}"
                    self.generations_seen.add(reply["fitted_at"])

    def verify(self) -> str:
        return verify(self._cluster.url, self.acknowledged)


def verify(url: str, acknowledged: list[int]) -> str:
    with closing(open_database(url)) as database, database.read() as connection:
        ids = [event_id for *_, event_id, _, _ in dump_events(connection, None) if event_id]
    stored = Counter(int(event_id.partition("/")[0]) for event_id in ids)
    assert set(stored.values()) == {BATCH}, "a batch is half stored"
    assert set(acknowledged) <= stored.keys(), "an acknowledged batch is lost"
    return f"{len(acknowledged) * BATCH:,} events, none lost, no half batch"


@contextmanager
def under_load(cluster: Cluster, pause: float = 0.03) -> Iterator[Load]:
    load = Load(cluster, pause)
    probe = {"user_id": "probe", "item_id": "i1", "timestamp": 1.6e9}
    cluster.client.post("/events", json=probe).raise_for_status()
    with ThreadPoolExecutor(WRITERS + 1) as pool:
        running = [pool.submit(work) for work in [load.read, *[load.write] * WRITERS]]
        try:
            wait_for(lambda: len(load.acknowledged) >= USERS)
            yield load
        finally:
            load.stop.set()
        for future in running:
            future.result()
