import json
import time
from datetime import UTC, datetime

import pytest
from segment.analytics import Client

from app import times
from app.cli.local import local_service
from tests.cli.test_commands import system2
from tests.samples import event

SECRET = {"authorization": "Bearer secret"}


@pytest.fixture
def site(start_service):
    service = start_service(api_key="secret", write_key="public")
    service.client.headers.update(SECRET)
    return service


def send(site, call, key="public", status=200, **body):
    """As the browser's library does."""
    headers = {"authorization": "", "content-type": "text/plain", "origin": "https://shop.example"}
    reply = site.client.post(
        f"/v1/{call}", content=json.dumps(body | {"writeKey": key}), headers=headers
    )
    assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (status, "*")
    return reply.json()


def view(item="tea", **more):
    return {"type": "track", "event": "Product Viewed", "properties": {"product_id": item}, **more}


def events_of(site, user):
    reply = site.client.get(f"/users/{user}")
    return reply.json()["events"] if reply.is_success else 0


@pytest.mark.parametrize("gzip", [False, True])
def test_segments_own_library(sqlite_shell, gzip):
    errors, moment = [], datetime(2026, 3, 1, tzinfo=UTC)
    with local_service(
        sqlite_shell.url, "--no-refit", api_key="secret", write_key="public"
    ) as service:
        client = Client(
            "public", host=service.url, gzip=gzip, on_error=lambda *error: errors.append(error)
        )
        products = {"products": [{"product_id": "tea"}, {"product_id": 7}]}
        client.track(event="Product List Viewed", properties=products, anonymous_id="c1")
        client.page(anonymous_id="c1", name="Home")
        client.identify("ada", {"plan": "pro"}, anonymous_id="c1")
        for _ in range(2):
            client.track("ada", "Order Completed", products, message_id="m1", timestamp=moment)
        client.track("ada", "Product Removed", {"product_id": "pot"})
        client.track("ada", "Product Reviewed", {"product_id": "tea", "rating": "5"})
        client.track("ada", "Signed Out")
        client.track(event="Video Started", properties={"content_id": "film"}, anonymous_id="c2")
        client.alias("c2", "ada")
        client.group("ada", "firm")
        client.shutdown()
        metrics = service.client.get("/metrics", headers=SECRET).text
        sessions = service.client.get("/sessions/ada", headers=SECRET).json()["sessions"]
    stored = sqlite_shell.stored()
    assert (errors, {row["user_id"] for row in stored}) == ([], {"ada"})
    assert sorted((row["event_type"], row["item_id"], row.get("rating")) for row in stored) == [
        *[("Product Reviewed", "tea", 5), ("Video Started", "film", None)],
        *[(kind, item, None) for kind in ("impression", "purchase") for item in ("7", "tea")],
        ("remove_from_cart", "pot", None),
    ]
    assert [sorted(session["items"]) for session in sessions] == [["7", "tea"], ["film", "tea"]]
    assert sessions[0]["started_at"] == "2026-03-01T00:00:00Z"
    assert 'system2_segment_calls_total{outcome="ignored",type="page"} 1' in metrics


def test_a_wrong_clock_is_corrected(site):
    send(
        site,
        "t",
        **view(userId="ada", timestamp="2031-01-01T10:00:00Z", sentAt="2031-01-01T11:00:00Z"),
    )
    stored = times.parse(site.get("/status")["last_event_at"]) / times.SECOND
    assert stored == pytest.approx(time.time() - 3_600, abs=30)


def test_sizes_and_bad_calls(site):
    large = view(userId="ada", context="x" * 33_000)
    for call, body in [
        ("track", large),
        ("batch", {"batch": [large]}),
        ("batch", {"batch": [view(userId="ada", context="x" * 30_000)] * 18}),
        ("batch", {"batch": [{}] * 2_501}),
        ("track", view()),
    ]:
        assert not send(site, call, status=400, **body)["success"]
    bad = [
        7,
        {"type": []},
        view(userId={}),
        view(["a"], userId="x"),
        view(userId="x", timestamp="soon"),
    ]
    assert len(send(site, "b", batch=[*bad, view(userId="ada")])["warnings"]) == len(bad)
    assert (site.get("/status")["events"], events_of(site, "ada")) == (1, 1)
    send(site, "track", key="wrong", status=401, **view(userId="ada"))


def test_the_write_key_sends_events_and_learns_nothing(site):
    public = {"authorization": "Bearer public"}
    first, again = (
        site.client.post("/events", json=event("ada", "a"), headers=public) for _ in range(2)
    )
    assert first.json() == again.json() == {"received": 1}
    for path, methods in site.get("/openapi.json")["paths"].items():
        for method in methods:
            is_open = path in ("/healthz", "/readyz") or (method, path) == ("post", "/events")
            assert (site.client.request(method, path, headers=public).status_code != 403) == is_open
    assert site.client.post("/dashboard/sign-in", data={"key": "public"}).status_code == 401
    send(site, "identify", userId="ada", traits={"filter": "FALSE", "age": 3})
    assert (site.get("/users/ada")["filter"], site.get("/users/ada")["attributes"]) == (None, {})


def test_only_these_routes_answer_other_origins(site):
    preflight = {"origin": "https://shop.example", "access-control-request-method": "POST"}
    for path in ("/v1/batch", "/events", "/rank"):
        allowed = (
            "access-control-allow-origin" in site.client.options(path, headers=preflight).headers
        )
        assert allowed == path.startswith("/v1")


def test_the_write_key_merges_only_what_was_anonymous_and_only_once(site):
    site.post("/events", event("by-api", "a"))
    site.post("/users", {"user_id": "posted"})
    anonymous = [
        view(anonymousId=name) for name in ("c1", "by-api", "posted", "tracked", "identified")
    ]
    send(
        site,
        "batch",
        batch=[*anonymous, view(userId="tracked"), {"type": "identify", "userId": "identified"}],
    )
    for account in ("by-api", "posted", "tracked", "identified"):
        assert send(site, "alias", previousId=account, userId="eve") == {"success": True}
        send(site, "identify", anonymousId=account, userId="eve")
    assert events_of(site, "eve") == 0

    for account in ("ada", "eve"):
        assert send(site, "i", anonymousId="c1", userId=account) == {"success": True}
    send(site, "alias", previousId="ada", userId="eve")
    assert (events_of(site, "ada"), events_of(site, "eve")) == (1, 0)
    send(site, "alias", key="secret", previousId="ada", userId="eve")
    assert site.get("/users/c1")["user_id"] == "eve"


def test_being_dealt_an_arm_leaves_an_id_anonymous(start_service):
    site = start_service(api_key="secret", write_key="public", experiment="next,utility")
    site.client.headers.update(SECRET)
    arm = site.get("/recommend/c1")["arm"]
    send(site, "identify", anonymousId="c1", userId="ada")
    assert (site.get("/users/c1")["user_id"], site.get("/users/ada")["arm"]) == ("ada", arm)


def test_a_retry_from_before_an_erasure_brings_nobody_back(site):
    moment = {"timestamp": times.to_text(times.now()), "anonymousId": "c1"}
    batch = [view(messageId="m", **moment), {"type": "identify", "userId": "ada", **moment}]
    send(site, "batch", batch=batch)
    site.client.delete("/users/ada")
    send(site, "batch", batch=batch)
    assert site.get("/status")["users"] == 0


@pytest.mark.parametrize("keys", [{}, {"api_key": "public"}])
def test_a_write_key_needs_another_key_beside_it(tmp_path, keys):
    result = system2(f"sqlite:///{tmp_path}/a.db", "serve", write_key="public", **keys)
    assert (result.returncode, "SYSTEM2_API_KEY" in result.stderr) == (1, True)


def test_an_id_that_was_only_ever_on_a_page_view_is_an_account(site):
    send(site, "page", userId="ada")
    send(site, "identify", anonymousId="ada", userId="eve")
    assert site.get("/users/ada")["user_id"] == "ada"


def test_an_account_id_that_was_guessed_beforehand_is_taken_back(site):
    for guessed in ("1001", "1002"):
        send(site, "identify", anonymousId=guessed, userId="kit")
    site.post("/users", {"user_id": "1001", "attributes": {"age": 35}})
    send(site, "identify", userId="1002")
    assert [site.get(f"/users/{name}")["user_id"] for name in ("1001", "1002")] == ["1001", "1002"]
    assert site.get("/users/kit")["attributes"] == {}


def test_a_visitor_can_still_sign_in_after_a_move(site, shell, tmp_path):
    send(site, "track", **view(anonymousId="c1"))
    moved = {"database_url": f"sqlite:///{tmp_path}/new.db"}
    for kind in ("events", "users"):
        shell.run("export", kind, tmp_path / "out.csv")
        shell.run("import", kind, tmp_path / "out.csv", **moved)
    assert shell.stored("users", **moved) == [{"user_id": "c1", "anonymous": True}]


def test_a_thumbs_down_in_title_case_is_a_dislike(site):
    send(
        site, "batch", batch=[view("a", userId="ada"), view("b", userId="ada", event="Thumbs Down")]
    )
    assert site.ids("/recommend/ada") == ["a"]
