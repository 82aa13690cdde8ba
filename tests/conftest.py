import os
from contextlib import ExitStack

import pytest
from fastapi.testclient import TestClient
from hypothesis import settings as hypothesis_settings

from app.models.device import choose_device
from app.settings import Settings
from app.store.jobs import request_generation
from app.store.migrate import open_database
from app.web.application import create_app
from app.worker.executors import Site, Threads
from app.worker.loop import work_once
from app.worker.returns import ReturnsJob
from benchmarks.postgres import find_programs, throw_away_postgres
from tests.shell import Shell

hypothesis_settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None)
hypothesis_settings.load_profile("quick")
CPU = choose_device("cpu")

for name in [name for name in os.environ if name.startswith("SYSTEM2_")]:
    del os.environ[name]


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed, so only SQLite is tested")
    with throw_away_postgres(durable=False) as server:
        yield server


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/test.db"
    return request.getfixturevalue("postgres").new_database()


class Harness:
    """One API process and one worker, with the worker's rounds run by hand."""

    def __init__(self, database_url, **settings):
        self.settings = Settings(database_url=database_url, **settings)
        self.database = open_database(database_url)
        app = create_app(self.settings, self.database)
        self.memory = app.state.service.memory
        self.client = TestClient(app, base_url="http://127.0.0.1")
        site = Site(self.database, self.settings.visit_rules, "cpu")
        self.job = ReturnsJob(site, self.settings.estimator, Threads(site, 2))

    def post(self, path, body):
        reply = self.client.post(path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def get(self, path, **params):
        reply = self.client.get(path, params=params)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def ids(self, path, **params):
        return [item["item_id"] for item in self.get(path, **params)["items"]]

    def work(self):
        worked = work_once(self.database, self.job)
        self.memory.catch_up()
        return worked

    def refit(self):
        request_generation(self.database, "returns")
        assert self.work()


@pytest.fixture
def start_service(database_url):
    with ExitStack() as stack:

        def start(**settings):
            harness = Harness(database_url, **settings)
            stack.callback(harness.database.close)
            stack.enter_context(harness.client)
            return harness

        yield start


@pytest.fixture
def service(start_service):
    return start_service()


@pytest.fixture
def shell(database_url, tmp_path, monkeypatch, capsys):
    return Shell(database_url, tmp_path, monkeypatch, capsys)
