"""What only a real server shows."""

import resource
import socket
import subprocess
import sys
import time
from contextlib import ExitStack

import httpx
import pytest

from app.cli.local import environment, free_port, is_ready
from benchmarks.load import wait_for

IMPATIENT = (
    "from app.web import connections; connections.PATIENCE_SECONDS = {}; "
    "from app.cli import main; main()"
)
HEAD = b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
HEALTH = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def serve(tmp_path):
    with ExitStack() as stack:

        def start(patience, most_files=1_024):
            port = free_port()
            server = subprocess.Popen(
                [
                    sys.executable,
                    "-c",
                    IMPATIENT.format(patience),
                    "serve",
                    "--no-refit",
                    f"--port={port}",
                ],
                env=environment(f"sqlite:///{tmp_path}/a.db"),
                stderr=stack.enter_context((tmp_path / "log").open("w")),
                preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (most_files,) * 2),
            )
            stack.enter_context(server)
            stack.callback(server.terminate)
            client = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False)
            stack.callback(client.close)
            wait_for(lambda: is_ready(client))

            def connect(sent=b""):
                connection = stack.enter_context(socket.create_connection(("127.0.0.1", port), 20))
                connection.sendall(sent)
                return connection

            return client, connect

        yield start


def test_stalled_requests_are_closed_quietly_and_idle_or_slow_ones_are_not(serve, tmp_path):
    _, connect = serve(patience=1)
    idle = connect(HEALTH)
    stalled = [connect(sent) for sent in (b"", HEAD, HEAD + b"Content-Length: 99\r\n\r\n[")]
    stalled += [connect(HEALTH + b"GET /he"), connect(HEALTH)]
    slow = connect(HEAD + b"Content-Length: 11002\r\n\r\n[")
    for step in range(11):
        time.sleep(0.5)
        slow.sendall(b" " * 1_000)
        if step == 1:
            stalled[-2].recv(999)
            stalled[-1].recv(999)
            stalled[-1].sendall(b"GET /he")
    slow.sendall(b"]")
    assert b" 200 " in slow.recv(999)
    assert [connection.recv(9) for connection in stalled] == [b""] * 5
    idle.recv(999)
    idle.sendall(HEALTH)
    assert b" 200 " in idle.recv(999)
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_more_silent_connections_than_sockets_do_not_stop_the_service(serve):
    client, connect = serve(patience=600, most_files=300)
    for _ in range(350):
        connect()
        time.sleep(0.002)
    assert b" 200 " in connect(HEALTH).recv(999)
    assert client.get("/status").is_success
