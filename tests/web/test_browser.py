"""The dashboard's flows in Chromium."""

import os
import subprocess

from app.cli.local import local_service
from benchmarks.postgres import throw_away_postgres
from tests.browser import assert_fits, chromium, press, sign_in, tls_proxy


def test_an_editors_day_behind_tls_on_postgresql_that_then_goes_down(postgres):
    with (
        throw_away_postgres(durable=False) as own,
        local_service(own.new_database(), "--no-refit", api_key="k", log_level="error") as service,
        tls_proxy(service.url) as url,
        chromium() as page,
    ):
        client = service.client
        client.headers["authorization"] = "Bearer k"
        client.post("/events", json=[{"user_id": "ada", "item_id": item} for item in "abc"])
        assert page.goto(f"{url}/dashboard/user?id=ada").status == 401
        assert sign_in(page, "wrong").status == 401
        sign_in(page, "k")
        assert page.locator("h1").inner_text() == "ada"
        assert [cookie["secure"] for cookie in page.context.cookies()] == [True]
        assert page.go_back().status == 200

        # A link from another site.
        page.goto(f'data:text/html,<a href="{url}/?utm_source=x">Look</a>')
        assert press(page, "Look", "link").status == 200
        assert f"curl '{url}/recommend/ada" in page.locator("pre").inner_text()
        # A form on another site, which the browser sends without the cookie.
        action = f"{url}/dashboard/scenario?name=x"
        page.goto(f'data:text/html,<form method=post action="{action}"><button>Win</button>')
        assert press(page, "Win").status == 401

        page.goto(f"{url}/dashboard/scenarios")
        page.get_by_label("New scenario").fill("home")
        press(page, "Draft it")
        page.get_by_label("Never these items").fill("a\nc")
        press(page, "Preview")
        assert page.locator("#preview li > a").all_inner_texts() == ["b"]
        assert "token" not in page.url
        assert client.get("/scenarios").json() == {"scenarios": {}}
        press(page, "Save")
        assert client.get("/scenarios/home").json() == {"exclude": ["a", "c"]}

        press(page, "Experiments", "link")
        page.get_by_label("Name", exact=True).fill("first")
        page.locator("[name=scenario_2]").select_option("home")
        press(page, "Start")
        assert client.get("/experiment").json()["parameters"]["new"] == {"scenario": "home"}
        page.get_by_text("End this experiment").click()
        press(page, "End it")
        assert client.get("/experiments/first").json()["ended_at"]

        own.stop()
        assert page.reload().status == 503
        assert "The database is down" in page.locator("main").inner_text()
        own.start()
        assert page.reload().status == 200
        assert press(page, "Sign out").status == 401


def test_two_services_on_one_host_and_their_first_commands_on_a_phone(tmp_path):
    def serve(name):
        return local_service(f"sqlite:///{tmp_path}/{name}.db", "--no-refit", api_key="old,new")

    with serve("one") as one, serve("other") as other, chromium(360) as page:
        for service in (one, other):
            assert page.goto(service.url).status == 401
            sign_in(page, "new")
        press(page, "Sign out")
        assert page.goto(one.url).status == 200
        assert_fits(page)

        commands = page.locator("pre").last.inner_text()
        variables = os.environ | {"SYSTEM2_API_KEY": "old,new", "no_proxy": "*"}
        shown = subprocess.check_output(["sh", "-c", commands], env=variables, text=True)
        assert '"stored":1' in shown
        assert "essay-7" in shown
        assert page.goto(f"{one.url}/dashbord").status == 401
        assert "No page has this address" in page.locator("main").inner_text()
