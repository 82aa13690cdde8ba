"""The same log trained on the CPU and, where there is one, on a GPU, and the lists of each."""

import json
import os
import subprocess
import tempfile
from argparse import Namespace
from pathlib import Path

import numpy as np
import torch

from app.cli.local import SYSTEM2, environment, local_service
from app.simulation.client import call
from benchmarks.logs import event_rows, import_log, log_folders
from benchmarks.memory import run_measured
from benchmarks.table import header, row

USERS_ASKED = 500


def timed_refit(url: str, device: str, model: str) -> str:
    before = os.times()
    seconds, _ = run_measured(url, "refit", "--model", model, device=device)
    after = os.times()
    user = after.children_user - before.children_user
    system = after.children_system - before.children_system
    return f"{seconds:.0f} s ({user + system:.0f} s of CPU)"


def measure(folder: Path, device: str, users: list[str]) -> tuple[list[str], list[set[str]]]:
    """Gives the row's cells, and each user's default list."""
    with tempfile.TemporaryDirectory() as scratch:
        url = f"sqlite:///{scratch}/log.db"
        import_log(url, folder)
        seconds = [timed_refit(url, device, model) for model in ("returns", "next")]
        env = environment(url, device=device, log_level="error")
        evaluation = json.loads(subprocess.check_output([*SYSTEM2, "evaluate", "--json"], env=env))
        with local_service(url, "--no-refit", device=device, log_level="error") as service:
            transformer = call(service.client, "GET", "/status")["transformer"]
            replies = [call(service.client, "GET", f"/recommend/{user}") for user in users]
    gain = evaluation["returns"]["nats_per_visit_over"]["Poisson on the clock"]["value"]
    hits = evaluation["lists"]["scores"]["balanced"]["hit_rate"]["value"]
    cells = [*seconds, f"{gain:.4f}", f"{transformer['hits_at_10']:.3f}", f"{hits:.3f}"]
    return cells, [{item["item_id"] for item in reply["items"]} for reply in replies]


def run(options: Namespace) -> None:
    devices = ["cpu", "cuda"] if torch.cuda.is_available() else ["cpu"]
    header(
        "log", "device", "`refit`", "`refit --model next`", "held-out returns, nats over Poisson",
        "the transformer's hits@10", "the default list's hit rate", "overlap with the CPU's lists",
    )  # fmt: skip
    for folder in log_folders(options.data):
        everyone = sorted({event["user_id"] for event in event_rows(folder)})
        users = np.random.default_rng(options.seed).permutation(everyone)[:USERS_ASKED].tolist()
        lists = {}
        for device in devices:
            cells, lists[device] = measure(folder, device, users)
            pairs = zip(lists[device], lists["cpu"], strict=True)
            overlap = np.mean([len(own & on_cpu) / len(on_cpu) for own, on_cpu in pairs])
            row(folder.name, device, *cells, "" if device == "cpu" else f"{overlap:.3f}")
