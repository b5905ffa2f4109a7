"""Serve the console, metrics and health."""

import socket
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path
from threading import Lock, Thread
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from linescan.console.access import HttpAccess
from linescan.console.app import console
from linescan.console.live import DaemonHandle
from linescan.core.errors import LinkError
from linescan.core.notice import Notice
from linescan.daemon.metrics import Metrics
from linescan.files.plant_tables import read_codes
from linescan.pieces.ledger import Ledger
from linescan.pieces.pending import Journal
from linescan.settings.schema import HttpSettings, Settings
from linescan.store.lock import locked
from linescan.store.store import Store
from linescan.threads.health import Health


@contextmanager
def serving(settings: HttpSettings, app: FastAPI) -> Iterator[str]:
    """Give the server's address, with a wildcard port filled in."""
    host, port = settings.address
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise LinkError(f"cannot listen on {settings.listen}: {cause}") from error
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,  # Or a header could pass for an allowed address.
        server_header=False,
        timeout_graceful_shutdown=1,
    )
    server = uvicorn.Server(config)
    thread = Thread(target=server.run, args=([listener],), name="http", daemon=True)
    thread.start()
    try:
        yield f"http://{settings.listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def application(
    settings: Settings, metrics: Metrics, health: Health, daemon: DaemonHandle
) -> FastAPI:
    """These routes run on the loop itself, so they never wait behind the console's queries."""
    codes = read_codes(settings.codes) if settings.codes else {}
    app = console(settings.state_dir, daemon, _access(settings.http), codes)

    @app.get("/metrics", include_in_schema=False)
    async def scrape() -> Response:
        text = generate_latest(metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/healthz", include_in_schema=False)
    async def healthz(request: Request) -> Response:
        return _verdict(health.stalls, request)

    @app.get("/readyz", include_in_schema=False)
    async def readyz(request: Request) -> Response:
        return _verdict(health.faults, request)

    return app


def without_cameras(state_dir: Path, http: HttpSettings, codes: Mapping[str, str]) -> FastAPI:
    """It is the store's writer only while it saves a review, so it keeps no daemon out."""
    one_at_a_time = Lock()

    def submit(change: Callable[[Ledger], Any]) -> Future[Any]:
        future: Future[Any] = Future()
        with one_at_a_time, locked(state_dir), Store(state_dir) as store:
            journal = Journal(store)
            future.set_result(change(Ledger(journal)))
            journal.commit()
        return future

    def notify(_: Notice) -> list[str]:
        raise LinkError("there are no cameras here")

    return console(state_dir, DaemonHandle(submit, notify), _access(http), codes)


def _access(http: HttpSettings) -> HttpAccess:
    token = http.token.get_secret_value() if http.token else None
    return HttpAccess(token, http.allow, (*http.hosts, http.address[0]))


def _verdict(problems: list[str], request: Request) -> Response:
    if problems and not request.state.trusted:
        problems = ["not ok"]  # They name paths and cameras.
    return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)
