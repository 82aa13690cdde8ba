import os
import shutil
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
import pytest
from sqlalchemy import make_url

from app.cli.local import free_port
from app.errors import OperatorError
from app.store import migrate
from app.store.database import UNAVAILABLE
from app.store.dialect import end_if_stalled
from app.store.postgresql import UnstorableText
from benchmarks.load import wait_for
from tests.conftest import Harness
from tests.samples import event, shop
from tests.serving.test_interleavings import append_while_held, rows


@contextmanager
def harness(url):
    service = Harness(url)
    with closing(service.database), service.client:
        yield service


def answers(url):
    try:
        psycopg.connect(url).close()
    except psycopg.OperationalError:
        return False
    return True


@pytest.fixture
def pooled_url(postgres, tmp_path):
    program = shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")
    if program is None and not os.environ.get("CI"):
        pytest.skip("PgBouncer is not installed")
    direct, port = make_url(postgres.new_database()), free_port()
    (tmp_path / "users").write_text('"system2" ""')
    (tmp_path / "pool.ini").write_text(
        f"[databases]\n* = host=127.0.0.1 port={direct.port}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        f"auth_type = trust\nauth_file = {tmp_path}/users\n"
        "pool_mode = transaction\ndefault_pool_size = 3\n"
    )
    as_user = ["--user", "nobody"] if os.geteuid() == 0 else []
    with subprocess.Popen([program, "--quiet", *as_user, tmp_path / "pool.ini"]) as pooler:
        try:
            url = str(direct.set(port=port))
            wait_for(lambda: answers(url), 20)
            yield url
        finally:
            pooler.kill()


def test_a_pooler_in_transaction_mode_gets_no_errors_and_no_settings(pooled_url):
    with harness(pooled_url) as service, ThreadPoolExecutor(6) as pool:
        shop(service)
        service.refit()

        def pair(number):
            service.post("/events", event("ada", "i01", number))
            return len(service.ids("/recommend/ada"))

        assert set(pool.map(pair, range(100))) == {10}
    with psycopg.connect(pooled_url) as connection:
        assert connection.execute("SHOW lock_timeout").fetchone() == ("0",)


def test_writes_come_back_after_a_read_only_spell(postgres):
    url = postgres.new_database()
    name = make_url(url).database

    def set_read_only(value):
        with psycopg.connect(url.removesuffix(name) + "postgres", autocommit=True) as admin:
            admin.execute(f"ALTER DATABASE {name} SET default_transaction_read_only = {value}")

    with harness(url) as service:
        set_read_only("on")
        service.database.close()
        assert service.client.get("/readyz").status_code == 503
        assert service.get("/status")["problems"][0]["code"] == "read_only"
        assert service.ids("/recommend/ada") == []
        assert service.client.post("/events", json=event("ada", "a")).status_code == 503
        set_read_only("off")
        assert service.post("/events", event("ada", "a"))["stored"] == 1
        assert service.get("/readyz")


def test_a_transaction_that_the_server_ends_counts_as_unavailable(postgres):
    with harness(postgres.new_database()) as service, pytest.raises(UNAVAILABLE):  # noqa: SIM117
        with service.database.write() as connection:
            end_if_stalled(connection, 0.05)
            time.sleep(0.3)
            connection.exec_driver_sql("SELECT 1")


def test_sql_ascii_holds_any_script(postgres):
    with harness(postgres.new_database("SQL_ASCII")) as service:
        service.post("/items", {"item_id": "é", "title": "Война", "categories": ["映画"]})
        service.post("/events", event("用户", "é", event_type="看"))
        service.refit()
        assert service.ids("/recommend/用户", category="映画") == ["é"]
        assert service.get("/items/é")["title"] == "Война"


def test_latin1_is_refused_when_new_and_explained_when_in_use(postgres, monkeypatch):
    url = postgres.new_database("LATIN1")
    with pytest.raises(OperatorError, match=r"LATIN1.*UTF8"):
        migrate.open_database(url)
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(migrate, "narrow_encoding", lambda _: None)
        migrate.open_database(url).close()
    with harness(url) as service:
        reply = service.client.post("/events", json=event("用户", "a"))
        assert (reply.status_code, "UTF8" in reply.text) == (422, True)
        counts, _ = append_while_held(service, [rows("a"), rows("用"), rows("é")])
        assert [type(count) for count in counts] == [int, UnstorableText, int]
        assert "LATIN1" in service.get("/status")["problems"][-1]["message"]
