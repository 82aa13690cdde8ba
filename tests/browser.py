"""Chromium, and a proxy that ends TLS."""

import os
import shutil
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import httpx
import pytest
import trustme
from playwright.sync_api import sync_playwright


@contextmanager
def chromium(width=1280):
    program = shutil.which("chromium") or shutil.which("google-chrome")
    if program is None and not os.environ.get("CI"):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program)
        yield browser.new_page(viewport={"width": width, "height": 800}, ignore_https_errors=True)


def press(page, name, role="button"):
    with page.expect_navigation() as navigation:
        page.get_by_role(role, name=name, exact=True).first.click()
    return navigation.value


def sign_in(page, key):
    page.get_by_label("API key").fill(key)
    return press(page, "Sign in")


def assert_fits(page):
    """Nothing is clipped, tiny or towering."""
    width = page.viewport_size["width"]
    boxes = page.evaluate(
        """[...document.querySelectorAll("main *:not(option, path)")].map(one => {
            const box = one.getBoundingClientRect();
            return [one.tagName, box.left, box.right, box.height];
        })"""
    )
    assert [box for box in boxes if box[1] < 0 or box[2] > width] == []
    assert max(height for tag, *_, height in boxes if tag in ("TR", "H1")) < 300, page.url
    assert all(height >= 12 for tag, *_, height in boxes if tag == "text")
    assert page.locator("script").count() == 0


@contextmanager
def tls_proxy(upstream):
    """It sends the upstream's own name as Host, as nginx does unless told otherwise."""

    class Forward(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            headers = {name: value for name, value in self.headers.items() if name != "Host"}
            headers |= {"x-forwarded-proto": "https", "x-forwarded-host": self.headers["Host"]}
            reply = httpx.request(
                self.command, upstream + self.path, headers=headers, content=body, trust_env=False
            )
            self.send_response_only(reply.status_code)
            for header in reply.headers.multi_items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply.content)

        do_GET = do_POST = forward

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with ThreadingHTTPServer(("127.0.0.1", 0), Forward) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
