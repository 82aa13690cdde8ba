import re

from sqlalchemy.exc import OperationalError

from app.web.api import operations
from tests.samples import event


def test_a_refit_with_no_worker_is_a_503(service, monkeypatch):
    monkeypatch.setattr(operations, "WORKER_WAIT_SECONDS", 0.1)
    for wait in (True, False):
        reply = service.client.post("/refit", params={"wait": wait})
        assert reply.status_code == 503
        assert "system2 worker" in reply.json()["detail"]


def test_probes_metrics_and_docs_answer(service):
    service.post("/events", event("ada", "a"))
    for path in ("/healthz", "/readyz", "/docs", "/openapi.json"):
        assert service.client.get(path).status_code == 200
    metrics = service.client.get("/metrics").text
    assert "system2_pending_users 1" in metrics
    assert 'system2_request_seconds_count{route="post_events",status="200"}' in metrics


def test_a_database_that_is_down_is_a_503(service, monkeypatch):
    def refuse():
        raise OperationalError("", None, ConnectionRefusedError("down"))

    monkeypatch.setattr(service.database, "write", refuse)
    reply = service.client.post("/events", json=event("ada", "a"))
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")


def test_any_of_the_keys_opens_the_service(start_service):
    client = start_service(api_key="old, new").client
    for header, status in (
        ("Bearer old", 200),
        ("bearer new", 200),
        ("Bearer ", 401),
        ("new", 401),
    ):
        assert client.get("/status", headers={"authorization": header}).status_code == status
    assert client.get("/metrics").status_code == 401
    assert client.get("/readyz").status_code == 200


def test_without_a_key_foreign_pages_are_refused(service):
    for headers in (
        {"host": "shop.example"},
        {"origin": "https://shop.example"},
        {"origin": "null"},
    ):
        assert service.client.delete("/users/a", headers=headers).status_code == 403
    assert service.client.get("/status", headers={"origin": "http://127.0.0.1"}).status_code == 200


def test_the_cookie_is_secure_behind_any_proxy_that_ends_tls(start_service):
    client = start_service(api_key="k").client
    for headers in (
        {"x-forwarded-proto": "https"},
        {"forwarded": "for=x;proto=https"},
        {"origin": "https://a"},
        {},
    ):
        reply = client.post(
            "/dashboard/sign-in", data={"key": "k"}, headers=headers, follow_redirects=False
        )
        assert ("Secure" in reply.headers["set-cookie"]) == bool(headers)


def test_the_docs_page_needs_no_other_host_and_no_key(start_service):
    client = start_service(api_key="k").client
    files = re.findall(r'(?:src|href)="([^"]+)"', client.get("/docs").text)
    assert [(name[0], client.get(name).status_code) for name in files] == [("/", 200)] * 3


def test_the_bodies_that_the_docs_page_fills_in_work_and_do_no_harm(service):
    service.post("/events", event("bob", "real"))
    for path, methods in service.get("/openapi.json")["paths"].items():
        if body := methods.get("post", {}).get("requestBody"):
            service.post(path, body["content"]["application/json"]["example"])
    assert "real" in service.ids("/recommend/bob")
    assert service.sql("SELECT count(weight) FROM events") == 0
