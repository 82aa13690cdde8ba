import gc
import os
import shutil
from contextlib import ExitStack, closing
from functools import partial

import numpy as np
import pytest
from fastapi.testclient import TestClient
from hypothesis import settings as hypothesis_settings

from app.analysis.evaluation.fitting import Fitted
from app.cli.settings import Settings
from app.models.device import choose_device
from app.results.experiments import follow_setting
from app.serving.service import Service
from app.simulation.corpus import corpus_of
from app.simulation.play import play
from app.simulation.worlds import make_world
from app.store.jobs import request_generation
from app.store.migrate import open_database
from app.web.application import create_app
from app.worker.executors import threads
from app.worker.loop import work_once
from app.worker.returns import ReturnsJob
from app.worker.training import TrainingJob
from benchmarks.postgres import find_programs, throw_away_postgres
from tests.shell import Shell

hypothesis_settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None)
hypothesis_settings.load_profile("quick")
CPU = choose_device("cpu")

for name in [name for name in os.environ if name.startswith("SYSTEM2_")]:
    del os.environ[name]


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks all of torch again
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def postgres():
    if find_programs() is None and not os.environ.get("CI"):
        pytest.skip("PostgreSQL is not installed, so only SQLite is tested")
    with throw_away_postgres(durable=False) as server:
        yield server


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    path = tmp_path_factory.mktemp("template") / "template.db"
    open_database(f"sqlite:///{path}").close()
    return path


@pytest.fixture(scope="session")
def postgres_template(postgres):
    url = postgres.new_database()
    open_database(url).close()
    return url.rpartition("/")[2]


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request, tmp_path):
    """A copy of a migrated database, since migrating takes longer than most tests."""
    migrated = not request.node.get_closest_marker("empty_database")
    if request.param == "sqlite":
        if migrated:
            shutil.copy(request.getfixturevalue("sqlite_template"), tmp_path / "test.db")
        return f"sqlite:///{tmp_path}/test.db"
    template = request.getfixturevalue("postgres_template") if migrated else "template0"
    return request.getfixturevalue("postgres").new_database(template=template)


@pytest.fixture(scope="session")
def classroom():
    """Every model, fitted in memory on four classes whose pupils copy each other."""
    rng = np.random.default_rng(0)
    world = make_world("classroom", 120, 100, rng)
    return Fitted.of(corpus_of(world, play(world, 140, rng).visits()), with_transformer=True)


def without_list_id(reply):
    """No two replies have the same."""
    return {name: value for name, value in reply.items() if name != "list_id"}


class Harness:
    """One API process and one worker, with the worker's rounds run by hand."""

    def __init__(self, database_url, **settings):
        self.settings = Settings(database_url=database_url, **settings)
        self.database = open_database(database_url)
        self.settings.store_recipe(self.database)
        self.settings.store_list_defaults(self.database)
        follow_setting(self.database, self.settings.experiment)
        self.service = Service(self.database, self.settings.list_defaults())
        app = create_app(self.service, self.settings.api_keys, self.settings.write_keys)
        self.client = TestClient(app, base_url="http://127.0.0.1")
        self.job = ReturnsJob(self.database, "cpu", partial(threads, 2))

    def post(self, path, body):
        reply = self.client.post(path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def put(self, path, body):
        reply = self.client.put(path, json=body)
        assert reply.status_code == 200, reply.text
        return reply.json()

    def get(self, path, **params):
        reply = self.client.get(path, params=params)
        assert reply.status_code == 200, reply.text
        return without_list_id(reply.json())

    def ids(self, path, **params):
        return [item["item_id"] for item in self.get(path, **params)["items"]]

    def snapshot(self):
        with self.service.reading() as (snapshot, _):
            return snapshot

    def sql(self, query):
        with self.database.write() as connection:
            result = connection.exec_driver_sql(query)
            return result.scalar() if result.returns_rows else None

    def work(self):
        return work_once(self.database, self.job)

    def work_on_transformer(self):
        return work_once(self.database, TrainingJob(self.database, "cpu"))

    def refit(self):
        request_generation(self.database, "returns")
        assert self.work()

    def train(self):
        request_generation(self.database, "next")
        assert self.work_on_transformer()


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


@pytest.fixture
def sqlite_shell(tmp_path, monkeypatch, capsys):
    return Shell(f"sqlite:///{tmp_path}/test.db", tmp_path, monkeypatch, capsys)


@pytest.fixture
def sqlite_service(tmp_path):
    harness = Harness(f"sqlite:///{tmp_path}/test.db")
    with closing(harness.database), harness.client:
        yield harness
