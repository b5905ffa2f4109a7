"""Put the console together: the page, the API, and the guard in front of both."""

from importlib import metadata
from pathlib import Path

import msgspec
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from linescan.console.access import SESSION_SECONDS, SIGN_IN, Guard, HttpAccess
from linescan.console.handle import DaemonHandle
from linescan.console.msgspec_routes import body_of, connect, described, reply
from linescan.console.routes_live import live_routes
from linescan.console.routes_store import store_routes

STATIC = Path(__file__).with_name("static")


class SignIn(msgspec.Struct):
    token: str


def console(state_dir: Path, daemon: DaemonHandle, access: HttpAccess) -> FastAPI:
    """Routes that are added to it later are guarded too."""
    app = FastAPI(
        title="linescan",
        version=metadata.version("linescan"),
        openapi_url="/api/openapi.json",
        docs_url=None,  # Both viewers load from the internet.
        redoc_url=None,
        redirect_slashes=False,
    )
    connect(app)
    app.add_middleware(Guard, access=access)
    app.include_router(live_routes(state_dir, daemon))
    app.include_router(store_routes(state_dir, daemon))
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", include_in_schema=False)
    async def page() -> Response:
        return FileResponse(STATIC / "index.html")

    @app.post(SIGN_IN, **described(None, SignIn))
    async def sign_in(request: Request) -> Response:
        """Exchange the token for a cookie, which lasts 30 days or until the token changes."""
        if not access.is_token(body_of(request, SignIn).token):
            raise HTTPException(401, "that is not the token")
        response, session = reply(None), access.new_session()
        secure = request.headers.get("origin", "").startswith("https:")
        response.set_cookie(
            access.cookie_name,
            session,
            SESSION_SECONDS,
            secure=secure,
            httponly=True,
            samesite="strict",
        )
        return response

    return app
