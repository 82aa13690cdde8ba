"""Where a refit's tasks run: on this process's threads, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeVar
from uuid import uuid4

from app.errors import OperatorError
from app.models.device import use_one_blas_thread
from app.worker.memory import reuse_memory

if TYPE_CHECKING:
    from distributed import Client

# Threads share Python's lock, and each holds a shard in memory. Beyond this, use Dask.
MOST_THREADS = 4
RETRIES, CONNECT_SECONDS, WORKER_SECONDS = 2, 10, 30

T = TypeVar("T")


class Executor(Protocol):
    def submit(self, task: Callable[..., T], /, **arguments: Any) -> Future[T]:
        """A future among the arguments, or in a list among them, stands for its result.

        A task may run on another machine, and more than once.
        """

    def check(self) -> None:
        """Raise if nobody is left to run the tasks."""


OpenExecutor = Callable[[], AbstractContextManager[Executor]]


@contextmanager
def threads(count: int) -> Iterator[Executor]:
    use_one_blas_thread()
    pool = ThreadPoolExecutor(min(count, MOST_THREADS))
    try:
        yield _ThreadExecutor(pool)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


@dataclass(frozen=True)
class _ThreadExecutor:
    pool: ThreadPoolExecutor

    def submit(self, task: Callable[..., T], /, **arguments: Any) -> Future[T]:
        # Tasks start in order, so what one waits for is already running.
        return self.pool.submit(lambda: task(**{k: _resolved(v) for k, v in arguments.items()}))

    def check(self) -> None:
        pass


def _resolved(argument: Any) -> Any:
    if isinstance(argument, list):
        return [_resolved(element) for element in argument]
    return argument.result() if isinstance(argument, Future) else argument


@contextmanager
def dask_cluster(address: str) -> Iterator[Executor]:
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except OSError:
        raise OperatorError(f"no Dask scheduler answers at {address}") from None
    with client:
        try:
            yield _DaskExecutor(client)
        except CancelledError:
            raise OperatorError(f"lost the Dask scheduler at {address}") from None


@dataclass(frozen=True)
class _DaskExecutor:
    client: "Client"

    def submit(self, task: Callable[..., T], /, **arguments: Any) -> Future[T]:
        submit: Any = self.client.submit  # its futures have the standard ones' methods
        key = f"{task.__name__}-{uuid4().hex}"  # Dask balances its workers by each name's durations
        return submit(_on_worker, task, key=key, retries=RETRIES, **arguments)

    def check(self) -> None:
        try:
            self.client.wait_for_workers(1, timeout=WORKER_SECONDS)
        except TimeoutError:
            raise OperatorError(f"Dask has had no workers for {WORKER_SECONDS} seconds") from None


def _on_worker(task: Callable[..., T], /, **arguments: Any) -> T:
    use_one_blas_thread()
    reuse_memory()
    return task(**arguments)
