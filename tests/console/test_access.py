"""Other machines are made up: requests go straight to the application, through no socket."""

import asyncio
import json
import time
from ipaddress import ip_network
from typing import NamedTuple

import pytest

from linescan.console import access
from linescan.daemon.http import application
from linescan.daemon.metrics import Metrics
from linescan.daemon.store_only import StoreOnly
from linescan.settings.schema import Settings
from linescan.store.store import Store
from linescan.threads.health import Health

TOKEN = "a long and secret token"
BEARER = {"authorization": f"Bearer {TOKEN}"}
JSON = {"content-type": "application/json"}
OFFICE, STRANGER = "192.0.2.7", "198.51.100.9"
ALLOW = [ip_network("192.0.2.0/24")]
NOTICE = b'{"piece": "a"}'


class Reply(NamedTuple):
    status: int
    headers: dict
    text: str


@pytest.fixture
def site(tmp_path):
    Store(tmp_path).close()

    def make(**http):
        cameras = [{"name": "left", "model": "rail", "bind": "tcp://127.0.0.1:*"}]
        settings = Settings(state_dir=tmp_path, cameras=cameras, http=http)
        daemon = StoreOnly(tmp_path, {})
        daemon.notify = lambda _: ["left"]
        app = application(settings, Metrics(), Health(), daemon)

        def ask(path, headers=None, body=None, peer="127.0.0.1"):
            return asyncio.run(
                _ask(app, path, {"host": "127.0.0.1:9478"} | (headers or {}), body, peer)
            )

        ask.paths = [path for path, verbs in app.openapi()["paths"].items() if "get" in verbs]
        return ask

    return make


async def _ask(app, path, headers, body, peer):
    parts, sent = body if isinstance(body, list) else [body or b""], []
    scope = {
        "type": "http",
        "method": "GET" if body is None else "POST",
        "path": path,
        "query_string": b"",
        "headers": [(name.encode(), value.encode()) for name, value in headers.items()],
        "client": (peer, 1234),
    }

    async def receive():
        if not parts:
            await asyncio.Event().wait()
        return {"type": "http.request", "body": parts.pop(), "more_body": bool(parts)}

    async def send(message):
        sent.append(message)

    await app(scope, receive, send)
    given = {name.decode(): value.decode() for name, value in sent[0]["headers"]}
    return Reply(sent[0]["status"], given, b"".join(part["body"] for part in sent[1:]).decode())


def test_a_token_guards_every_route_that_holds_data(site):
    ask = site(token=TOKEN)
    assert len(ask.paths) > 10
    for path in [*ask.paths, "/metrics", "/api/openapi.json"]:
        for wrong in ({}, {"authorization": "Bearer é"}, {"authorization": f"Bearer {TOKEN}x"}):
            assert ask(path, wrong).status == 401, path
    assert ask("/api/notices", JSON, NOTICE).status == 401
    assert ask("/metrics", BEARER | {"host": "any.example"}, peer=STRANGER).status == 200
    assert ask("/api/notices", BEARER | JSON, NOTICE, STRANGER).status == 202
    assert [ask(path, peer=STRANGER).status for path in ("/", "/static/app.js")] == [200, 200]


def test_a_browser_signs_in_once(site, monkeypatch):
    ask = site(token=TOKEN)
    assert ask("/api/session", JSON, b'{"token": "guess"}').status == 401
    cookie = ask("/api/session", JSON, json.dumps({"token": TOKEN}).encode()).headers["set-cookie"]
    assert "HttpOnly" in cookie and "SameSite=strict" in cookie and TOKEN not in cookie
    session = {"cookie": cookie.partition(";")[0]}
    assert ask("/api/pieces", session, peer=STRANGER).status == 200
    assert ask("/api/pieces", {"cookie": session["cookie"].replace("=", "=9")}).status == 401
    assert site(token=TOKEN + "2")("/api/pieces", session).status == 401
    name = session["cookie"].partition("=")[0]
    for value in ("", "..", "session.é.é"):
        assert ask("/api/pieces", {"cookie": f"{name}={value}"}).status == 401
    now = time.time()
    for days, status in ((-1, 200), (29.9, 200), (30.1, 401)):
        monkeypatch.setattr(access.time, "time", lambda days=days: now + days * 86_400)
        assert ask("/api/pieces", session).status == status


def test_allowed_addresses_may_read_and_need_the_token_to_change(site):
    ask = site(allow=ALLOW)
    peers = ("127.0.0.1", "::1", OFFICE, f"::ffff:{OFFICE}", STRANGER)
    assert [ask("/metrics", peer=peer).status for peer in peers] == [200, 200, 200, 200, 403]
    assert ask("/metrics", {"x-forwarded-for": OFFICE}, peer=STRANGER).status == 403
    assert [ask("/api/notices", JSON, NOTICE, peer).status for peer in peers[1:3]] == [202, 403]
    both = site(allow=ALLOW, token=TOKEN)
    assert [both("/metrics", BEARER, peer=peer).status for peer in (OFFICE, STRANGER)] == [200, 403]
    assert both("/metrics", peer=OFFICE).status == 401


def test_anyone_may_probe_but_learns_only_the_verdict(site):
    ask, pod = site(allow=ALLOW, token=TOKEN), {"host": "pod.example"}
    assert ask("/healthz", pod, peer=STRANGER)[::2] == (200, "ok\n")
    assert ask("/readyz", pod, peer=STRANGER)[::2] == (503, "not ok\n")
    assert ask("/readyz", BEARER)[::2] == (503, "daemon: starting\n")


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9478", 200),
        ("[::1]:9478", 200),
        ("Mill.Example.:80", 200),
        ("rebound.example:9478", 421),
        ("127.0.0.1.rebound.example", 421),
        ("[", 421),
    ],
)
def test_only_known_names_reach_it(site, host, status):
    ask = site(hosts=["mill.example"])
    assert {ask(path, {"host": host}).status for path in ("/", "/metrics", "/api/pieces")} == {
        status
    }


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (JSON | {"origin": "http://127.0.0.1:9478"}, 202),
        (JSON | {"origin": "https://proxy.example", "sec-fetch-site": "same-origin"}, 202),
        (JSON | {"origin": "http://other.example"}, 403),
        (JSON | {"origin": "http://127.0.0.1:8000"}, 403),
        (JSON | {"origin": "null"}, 403),
        (JSON | {"sec-fetch-site": "same-site"}, 403),
        ({"content-type": "text/plain; application/json"}, 415),
    ],
)
def test_another_site_cannot_make_changes(site, headers, status):
    assert site()("/api/notices", headers, NOTICE).status == status


def test_bodies_are_bounded_and_bad_ones_are_named(site):
    ask = site()
    assert ask("/api/notices", JSON, [b" " * 65_536] * 17).status == 413
    for body in (b"", b"\xff", b'{"piece": "\xff"}', b"[" * 100_000, b'{"peace": "a"}'):
        reply = ask("/api/notices", JSON, body)
        assert (reply.status, type(json.loads(reply.text)["detail"])) == (422, str)
