"""system2 demo"""

import tempfile

from app.cli.local import free_port, local_service
from app.cli.start import unwind_on_sigterm
from app.errors import OperatorError
from app.simulation.client import Trial, run_trial
from app.simulation.report import describe

DEMO = Trial(world="bait", users=2_000, days=90, items=1_000, seed=1)


def run(port: int | None) -> None:
    unwind_on_sigterm()
    chosen = free_port(port or 8000)
    if port not in (None, chosen):
        raise OperatorError(f"port {port} is in use")
    with (
        tempfile.TemporaryDirectory(prefix="system2-demo-") as folder,
        local_service(f"sqlite:///{folder}/demo.db", port=chosen, log_level="warning") as service,
    ):
        print(f"\n{describe(run_trial(service.client, DEMO))}\n")
        print(f"The service stays up at {service.url} until you press Ctrl-C.")
        print("Open that address for the dashboard, or try:")
        print(f"  curl {service.url}/recommend/{DEMO.user_id(0)}", flush=True)
        service.process.wait()
