"""The returns job: refits changed users within seconds, and everything when a generation is due."""

import time

from app import times
from app.store.database import Database
from app.store.jobs import Lease
from app.worker.executors import OpenExecutor
from app.worker.loop import Progress
from app.worker.pending import PendingFits
from app.worker.refit import Refit
from app.worker.schedule import generation_is_due

PENDING_TURN_SECONDS, PENDING_REST_FACTOR = 3, 5


class ReturnsJob:
    name = "returns"

    def __init__(self, database: Database, device: str | None, open_executor: OpenExecutor) -> None:
        self._database, self._device, self._open_executor = database, device, open_executor
        self._pending = PendingFits(database, device)

    def has_work(self) -> bool:
        with self._database.read() as connection:
            return self._pending.any_due(connection) or generation_is_due(connection, times.now())

    def run(self, lease: Lease) -> None:
        # Changed users go first: a generation takes longer than they should wait.
        self._pending.refit_some(lease)
        with self._database.read() as connection:
            is_due = generation_is_due(connection, times.now())
        if is_due:
            self.new_generation(lease)

    def new_generation(self, lease: Lease, report: Progress = lambda *_: None) -> int:
        """Gives the number of users fitted."""
        next_turn = time.monotonic() + PENDING_TURN_SECONDS

        def progress(stage: str, done: int, total: int) -> None:
            """A large generation takes minutes, so changed users get a turn now and then."""
            nonlocal next_turn
            report(stage, done, total)
            if (turn := time.monotonic()) > next_turn:
                lease.renew()  # a worker that has lost the job stops here
                refit.refitted_meanwhile.update(self._pending.refit_some(lease))
                rest = max(PENDING_TURN_SECONDS, PENDING_REST_FACTOR * (time.monotonic() - turn))
                next_turn = time.monotonic() + rest

        with self._database.read() as connection:
            served = self._pending.snapshot(connection)
        with self._open_executor() as executor:
            refit = Refit(lease, executor, served, device=self._device, progress=progress)
            return refit.run()
