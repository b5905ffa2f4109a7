"""Serve the console, metrics and health."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from linescan.console.access import HttpAccess
from linescan.console.app import console
from linescan.console.handle import DaemonHandle
from linescan.core.errors import LinkError
from linescan.daemon.metrics import Metrics
from linescan.settings.schema import HttpSettings, Settings
from linescan.threads.health import Health
from linescan.threads.supervisor import Supervisor


@contextmanager
def serving(settings: HttpSettings, app: FastAPI, threads: Supervisor) -> Iterator[str]:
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
    thread = threads.start("http", partial(server.run, [listener]))
    try:
        yield f"http://{settings.listen.rpartition(':')[0]}:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()


def application(
    settings: Settings, metrics: Metrics, health: Health, daemon: DaemonHandle
) -> FastAPI:
    """These routes run on the loop itself, so they never wait behind the console's queries."""
    app = console(settings.state_dir, daemon, access_of(settings.http))

    @app.get("/metrics", include_in_schema=False)
    async def scrape() -> Response:
        text = generate_latest(metrics.registry)
        return Response(text, media_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/healthz", include_in_schema=False)
    async def healthz(request: Request) -> Response:
        return _answer([*map(str, health.stalls)], request)

    @app.get("/readyz", include_in_schema=False)
    async def readyz(request: Request) -> Response:
        return _answer(health.faults, request)

    return app


def access_of(http: HttpSettings) -> HttpAccess:
    token = http.token.get_secret_value() if http.token else None
    return HttpAccess(token, http.allow, (*http.hosts, http.address[0]))


def _answer(problems: list[str], request: Request) -> Response:
    if problems and not request.state.trusted:
        problems = ["not ok"]  # They name paths and cameras.
    return PlainTextResponse("\n".join(problems or ["ok"]) + "\n", 503 if problems else 200)
