"""A short form of scripts/faults.py."""

import subprocess
import sys
from pathlib import Path

import pytest

from app.cli.local import local_service
from benchmarks import faults


@pytest.mark.empty_database
def test_processes_starting_together_all_come_up(database_url):
    assert "all came up" in faults.crowded_start(database_url)


def test_kills_lose_nothing(database_url):
    assert "none lost" in faults.kills(database_url, 3)


def test_a_backup_made_under_load_restores(tmp_path):
    assert "none lost" in faults.backup(f"sqlite:///{tmp_path}/live.db")


def test_sigterm_drains(database_url):
    assert "finished" in faults.drain(database_url)


def test_a_postgresql_crash_loses_nothing(postgres):
    assert "none lost" in faults.restart(postgres.new_database(), postgres)


def test_no_request_that_the_schema_suggests_gives_a_5xx(tmp_path):
    with local_service(f"sqlite:///{tmp_path}/fuzz.db") as service:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{service.url}/openapi.json",
        ]
        checks = ["--checks", "not_a_server_error,response_schema_conformance"]
        effort = ["--max-examples", "10", "--seed", "0", "--phases", "coverage,fuzzing"]
        patience = ["--request-timeout", "120"]  # /refit?wait=true waits for a training
        subprocess.run([*command, *checks, *effort, *patience], cwd=tmp_path, check=True)
