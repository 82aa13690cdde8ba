"""Each function causes one fault, asserts that the service survives it, and says what it saw."""

import random
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from sqlalchemy import select, update

from app.store.jobs import request_generation
from app.store.migrate import open_database
from app.store.tables import jobs
from benchmarks.load import Cluster, under_load, verify, wait_for
from benchmarks.postgres import Postgres, throw_away_postgres

__all__ = [
    "Postgres",
    "backup",
    "crowded_start",
    "drain",
    "full_disk",
    "kills",
    "restart",
    "takeover",
]


def crowded_start(url: str) -> str:
    with closing(Cluster(url)) as cluster:
        workers = [cluster.run("worker") for _ in range(2)]
        api = cluster.start_api(processes=4)
        with under_load(cluster) as load:
            pass
        cluster.wait_until_fitted()
        serving = [
            child
            for child in psutil.Process(api.pid).children()
            if "spawn_main" in " ".join(child.cmdline())
        ]
        assert len(serving) == 4
        assert [worker.poll() for worker in workers] == [None, None]
        counted = f'system2_rows_stored_total{{kind="events"}} {len(load.acknowledged) * 20 + 1}.0'
        assert counted in cluster.client.get("/metrics").text
        api.terminate()
        api.wait()
    return "all came up, and the metrics add up"


def kills(url: str, count: int) -> str:
    rng = random.Random(0)
    with closing(Cluster(url)) as cluster, closing(open_database(url)) as database:
        api, workers = cluster.start_api(), [cluster.run("worker") for _ in range(2)]
        with under_load(cluster) as load:
            wait_for(lambda: load.generations_seen)
            for number in range(count):
                time.sleep(rng.uniform(0.1, 0.9))
                if number % 2 == 0:
                    api.kill()
                    api.wait()
                    api = cluster.start_api()
                else:
                    workers.pop(0).kill()
                    workers.append(cluster.run("worker"))
                    # Skip the lease's wait, and keep generations coming for the reader.
                    with database.write() as connection:
                        connection.execute(update(jobs).values(expires_at=0))
                    request_generation(database, "returns")
        cluster.wait_until_fitted()
        seen = len(load.generations_seen)
        return f"{load.verify()}; lists from {seen} generations, none mixed; every user fitted"


def backup(url: str) -> str:
    with closing(Cluster(url)) as cluster, tempfile.TemporaryDirectory() as folder:
        cluster.start_api()
        cluster.run("worker")
        with under_load(cluster, pause=0.005) as load:
            before, started = list(load.acknowledged), time.monotonic()
            assert cluster.run("backup", f"{folder}/copy.db").wait(60) == 0
            took, meanwhile = time.monotonic() - started, len(load.acknowledged) - len(before)
        with closing(Cluster(f"sqlite:///{folder}/copy.db")) as restored:
            restored.start_api()
            with closing(open_database(restored.url)) as database, database.write() as connection:
                assert connection.exec_driver_sql("PRAGMA integrity_check").scalar() == "ok"
                connection.execute(update(jobs).values(expires_at=0))  # skip the lease's wait
            restored.run("worker")
            restored.wait_until_fitted()
            held = verify(restored.url, before)
    return f"copied in {took:.1f} s beside {meanwhile} writes; restored {held}"


def drain(url: str) -> str:
    rows = [{"user_id": f"u{n}", "item_id": "a"} for n in range(10_000)]
    with (
        closing(Cluster(url)) as cluster,
        closing(open_database(url)) as database,
        ThreadPoolExecutor() as pool,
    ):
        api = cluster.start_api()
        with database.write() as connection:  # holds the request up, so that it is in flight
            connection.exec_driver_sql("UPDATE catalogue SET version = version")
            sending = pool.submit(cluster.client.post, "/events", json=rows)
            time.sleep(1)
            api.terminate()
            time.sleep(0.5)
        assert sending.result().json()["stored"] == len(rows)
        assert api.wait(30) == 0
    return "the write in flight finished, and the exit code was 0"


def takeover(url: str) -> str:
    waits = []
    with closing(Cluster(url)) as cluster, closing(open_database(url)) as database:

        def job() -> tuple[str | None, int]:
            with database.read() as connection:
                query = select(jobs.c.token, jobs.c.generation).where(jobs.c.name == "returns")
                token, generation = connection.execute(query).one()
                return token, generation

        cluster.start_api()
        with under_load(cluster):
            pass
        for fault in (signal.SIGKILL, signal.SIGSTOP):
            victim = cluster.run("worker")
            cluster.wait_until_fitted()
            wait_for(lambda: job()[0] is None)
            cluster.client.post("/refit")
            # Holding the write lock makes sure that the victim stops outside a transaction.
            with database.write():
                token, generation = job()
                victim.send_signal(fault)
            assert token is not None
            successor = cluster.run("worker")
            waits.append(wait_for(lambda before=generation: job()[1] > before))  # type: ignore[misc]
            successor.terminate()
            successor.wait()
        published = job()[1]
        victim.send_signal(signal.SIGCONT)
        time.sleep(3)
        assert job()[1] >= published, "the stalled worker published over its successor"
        assert victim.poll() is None
    return f"taken over {waits[0]:.0f} s after a kill, {waits[1]:.0f} s after a stall"


def restart(url: str, postgres: Postgres) -> str:
    with closing(Cluster(url)) as cluster:
        cluster.start_api()
        cluster.run("worker")
        with under_load(cluster) as load:
            wait_for(lambda: load.generations_seen)  # a worker that starts with no database exits
            postgres.stop()
            wait_for(lambda: load.statuses[503] > 10)
            postgres.start()
            before = len(load.acknowledged)
            back = wait_for(lambda: len(load.acknowledged) > before)
        cluster.wait_until_fitted()
        return f"503 while down, and writing {back:.1f} s after it was back; {load.verify()}"


def full_disk(database: str) -> str:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        mount = ["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", str(folder)]
        if subprocess.run(mount, capture_output=True).returncode:
            return "not run: mounting a small disk needs root"
        stack.callback(subprocess.run, ["umount", "--lazy", str(folder)])
        postgres = (
            stack.enter_context(throw_away_postgres(parent=folder))
            if database == "postgresql"
            else None
        )
        cluster = stack.enter_context(
            closing(Cluster(postgres.new_database() if postgres else f"sqlite:///{folder}/full.db"))
        )
        cluster.start_api()
        cluster.run("worker")
        with under_load(cluster) as load:
            wait_for(lambda: load.generations_seen)
            subprocess.run(
                ["dd", "if=/dev/zero", f"of={folder}/filler", "bs=64k"], capture_output=True
            )
            wait_for(lambda: load.statuses[503] > 10)
            (folder / "filler").unlink()
            if postgres and not postgres.is_running():  # it stops itself if its log cannot grow
                postgres.start()
            before = len(load.acknowledged)
            wait_for(lambda: len(load.acknowledged) > before + 10)
        cluster.wait_until_fitted()
        return f"503 while full, and writing again once there was room; {load.verify()}"
