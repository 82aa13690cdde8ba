"""Where a generation's tasks run: on this process's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar
from uuid import uuid4

from app.data.events import VisitRules
from app.errors import OperatorError
from app.models.device import choose_device, tune_process
from app.store.database import Database

if TYPE_CHECKING:
    import torch
    from distributed import Client

# Threads share Python's lock, and each holds a shard in memory. Beyond this, use Dask.
MOST_THREADS = 4
RETRIES, CONNECT_SECONDS, WORKER_SECONDS = 2, 10, 30

T = TypeVar("T")


class Site(NamedTuple):
    """What a task has where it runs."""

    database: Database
    rules: VisitRules
    device_setting: str | None

    @property
    def device(self) -> "torch.device":
        return choose_device(self.device_setting)


class Crew(Protocol):
    def submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        """Call task(site, *arguments), with each future among them replaced by its result."""

    def check(self) -> None:
        """Raise if nobody is left to run the tasks."""


class Fleet(Protocol):
    def crew(self) -> AbstractContextManager[Crew]: ...


@dataclass(frozen=True)
class Threads:
    site: Site
    count: int

    @contextmanager
    def crew(self) -> Iterator[Crew]:
        tune_process()
        pool = ThreadPoolExecutor(min(self.count, MOST_THREADS))
        try:
            yield _ThreadCrew(self.site, pool)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class _ThreadCrew:
    site: Site
    pool: ThreadPoolExecutor

    def submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        # Tasks start in order, so what one waits for is already running.
        results = (own.result() if isinstance(own, Future) else own for own in arguments)
        return self.pool.submit(lambda: task(self.site, *results))

    def check(self) -> None:
        pass


@dataclass(frozen=True)
class Cluster:
    """Dask runs a task again if its worker dies, so each must be safe to repeat."""

    address: str
    database_url: str
    rules: VisitRules
    device: str | None

    @contextmanager
    def crew(self) -> Iterator[Crew]:
        from distributed import Client

        try:
            client = Client(self.address, timeout=CONNECT_SECONDS, set_as_default=False)
        except OSError:
            raise OperatorError(f"no Dask scheduler answers at {self.address}") from None
        with client:
            try:
                yield _ClusterCrew(self, client)
            except CancelledError:
                raise OperatorError(f"lost the Dask scheduler at {self.address}") from None


@dataclass(frozen=True)
class _ClusterCrew:
    cluster: Cluster
    client: "Client"

    def submit(self, task: Callable[..., T], *arguments: Any) -> Future[T]:
        submit: Any = self.client.submit  # its futures have the standard ones' methods
        key = f"{task.__name__}-{uuid4().hex}"  # Dask balances its workers by each name's durations
        return submit(_on_worker, self.cluster, task, *arguments, key=key, retries=RETRIES)

    def check(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise OperatorError(f"Dask has had no workers for {WORKER_SECONDS} seconds") from None


_database = cache(Database)


def _on_worker(cluster: Cluster, task: Callable[..., T], *arguments: Any) -> T:
    tune_process()
    return task(Site(_database(cluster.database_url), cluster.rules, cluster.device), *arguments)
