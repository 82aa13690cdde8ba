"""The commands as real processes."""

import json
import re
import subprocess
import sys
import time
from pathlib import Path
from urllib.parse import quote

import httpx
import pytest

from app.cli.local import SYSTEM2, environment, free_port, local_service
from app.simulation.client import holds_real_data
from app.simulation.magazine import BAIT, TOPIC_NAMES
from tests.samples import DAY, event, shop

ROOT = Path(__file__).parents[2]
START = "from app.cli.start import start; start()"


def eventually(check, seconds=60):
    deadline = time.monotonic() + seconds
    while not check():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)


def system2(database_url, *arguments, **settings):
    env = environment(database_url, **settings)
    return subprocess.run(
        [*SYSTEM2, *arguments], env=env, capture_output=True, text=True, timeout=120
    )


@pytest.mark.empty_database
def test_serve_fits_in_the_background_with_no_call(database_url):
    with local_service(database_url) as service:
        client = service.client

        def fitted_visits(user):
            model = client.get(f"/users/{quote(user, safe='')}").json()["model"]
            return model and model["visits"]

        users = ["用户甲", "a/b c", "50%", "%2F"]
        client.post("/events", json=[event(u, f"i{d}", d * DAY) for u in users for d in range(5)])
        eventually(lambda: all(fitted_visits(user) == 5 for user in users))
        client.post("/events", json=event("50%", "i1", 9 * DAY))
        eventually(lambda: fitted_visits("50%") == 6)

        assert client.post("/refit").status_code == 202
        client.post("/events", json=event("50%", "i1", 10 * DAY))
        assert client.post("/refit?wait=true").status_code == 200
        assert fitted_visits("50%") == 7
        assert client.post("/refit?model=next&wait=true").status_code == 200
        assert client.get("/status").json()["transformer"]["published"] is False


def test_refit_runs_in_the_foreground(service, database_url):
    shop(service)
    assert "Fitted 3 users" in system2(database_url, "refit").stdout
    assert service.get("/recommend/ada")["source"] == "personal"


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (["serve", "--host", "0.0.0.0"], {}, "set SYSTEM2_API_KEY"),
        (["serve"], {"estimator": "magic"}, "SYSTEM2_ESTIMATOR"),
        (["serve"], {"event_weights": "buy=2"}, "SYSTEM2_EVENT_WEIGHTS"),
        (["refit"], {"device": "cuda:99"}, "no such CUDA device"),
    ],
)
def test_bad_settings_get_a_plain_message(tmp_path, arguments, settings, message):
    result = system2(f"sqlite:///{tmp_path}/a.db", *arguments, **settings)
    assert result.returncode == 1
    assert message in result.stderr
    assert "Traceback" not in result.stderr


def test_the_demo_shows_utility_ahead_and_takes_more_traffic():
    port = free_port()
    url, command = f"http://127.0.0.1:{port}", [*SYSTEM2, "demo", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as demo:
        try:
            bait = {}
            for line in demo.stdout:
                if found := re.match(r"Ranked by (\w+).* (\d+)% is bait", line):
                    bait[found[1]] = int(found[2])
                if "stays up" in line:
                    break
            assert bait["clicks"] - 5 > bait["default"] > bait["utility"]
            overview = httpx.get(url, trust_env=False).text
            for words in ("are drifting away", "in active days", "People opened something"):
                assert words in overview
            # Which three of each kind lead depends on the moment at which the demo starts.
            for verdict, is_bait in (("fleeting", True), ("lasting", False)):
                [sentence] = re.findall(rf'class="badge {verdict}">.*?</p>', overview, re.DOTALL)
                named = [topic for topic in TOPIC_NAMES if topic in sentence]
                assert [topic in BAIT for topic in named] == [is_bait] * 3
            with httpx.Client(base_url=url, trust_env=False) as client:
                assert client.get("/status").json()["pending_users"] == 0
                assert not holds_real_data(client)
        finally:
            demo.terminate()


def test_the_generator_draws_what_the_service_learned(tmp_path):
    with local_service(f"sqlite:///{tmp_path}/traffic.db") as service:
        script = [sys.executable, ROOT / "scripts/generate_traffic.py", "--url", service.url]
        subprocess.run([*script, "--users", "5", "--days", "50"], cwd=tmp_path, check=True)
    assert (tmp_path / "traffic.png").read_bytes().startswith(b"\x89PNG")


def test_a_wheel_installed_elsewhere_migrates(tmp_path):
    site = tmp_path / "site"
    install = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--target",
        site,
        ROOT,
    ]
    subprocess.run(install, check=True)
    code = f"{START}; from app.store.migrate import MIGRATIONS; print(MIGRATIONS)"
    env = environment(f"sqlite:///{tmp_path}/a.db") | {"PYTHONPATH": str(site)}
    shown = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert Path(shown.strip()) == site / "app/migrations"


def test_secrets_stay_out_of_errors_and_logs():
    url = f"postgresql://user:hunter2@127.0.0.1:{free_port()}/db"
    result = system2(url, "serve", api_key="sesame")
    assert "cannot open the database" in result.stderr
    assert "hunter2" not in result.stderr

    code = "import logging, app.cli.logs; app.cli.logs.set_up_logging('info', ['sesame'])"
    code += "; logging.error('a sesame')"
    line = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr
    assert json.loads(line)["message"] == "a ***"


def test_the_api_starts_without_torch():
    code = "import sys, app.cli.serve, app.web.application; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
