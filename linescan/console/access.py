"""Decide who may ask what, before any route sees a request. See docs/api.md."""

import asyncio
import hashlib
import hmac
import time
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address
from urllib.parse import urlsplit

from itsdangerous import BadSignature, TimestampSigner
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 1 << 20
BODY_SECONDS = 10
SESSION_SECONDS = 30 * 86_400
PROBES = ("/healthz", "/readyz")
SIGN_IN = "/api/session"

_HEADERS = {
    "content-security-policy": "default-src 'self'; base-uri 'none'; frame-ancestors 'none'",
    "cross-origin-resource-policy": "same-origin",
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-cache",
}


@dataclass(frozen=True, repr=False)
class HttpAccess:
    token: str | None = None
    allow: Sequence[IPv4Network | IPv6Network] = ()
    hosts: Sequence[str] = ()

    def check(self, request: Request) -> None:
        """Raise the refusal, if there is one."""
        peer = _address(request.client.host if request.client else "")
        is_local = peer is not None and peer.is_loopback
        is_listed = peer is not None and any(peer in network for network in self.allow)
        if not (is_local or is_listed or (self.token and not self.allow)):
            raise HTTPException(403, f"{peer} is not in http.allow")
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        # A page that has rebound its name to this address does not know the token.
        has_token = scheme.lower() == "bearer" and self.is_token(offered.strip())
        if not has_token:
            self._check_host(request)
        is_change = request.method not in ("GET", "HEAD")
        if is_change:
            _check_origin(request)
            if not (is_local or self.token):
                raise HTTPException(403, "changes from other machines need http.token to be set")
        path = request.scope["path"]
        is_public = path in ("/", SIGN_IN) or path.startswith("/static/")  # They hold no data.
        if self.token and not (has_token or is_public or self._has_session(request)):
            raise HTTPException(401, "sign in, or send the token", {"www-authenticate": "Bearer"})

    def is_token(self, offered: str) -> bool:
        """Digests have one length, so the time taken tells nothing of the token."""
        digests = (
            hmac.digest(b"", text.encode(), "sha256") for text in (offered, self.token or "")
        )
        return hmac.compare_digest(*digests) and bool(self.token)

    @property
    def cookie_name(self) -> str:
        """Cookies know no ports, and one machine may run daemons with different tokens."""
        return f"linescan-{self._signer.get_signature('name').decode()[:4]}"

    def new_session(self) -> str:
        return self._signer.sign("session").decode()

    def _has_session(self, request: Request) -> bool:
        cookie = request.cookies.get(self.cookie_name, "")
        try:
            _, signed_at = self._signer.unsign(cookie, return_timestamp=True)
        except BadSignature:
            return False
        # `max_age` would also sign a browser out when the clock is set back.
        return time.time() < signed_at.timestamp() + SESSION_SECONDS

    @property
    def _signer(self) -> TimestampSigner:
        return TimestampSigner(self.token or "", digest_method=hashlib.sha256)

    def _check_host(self, request: Request) -> None:
        """DNS can rebind only a name, so addresses are always safe."""
        try:
            host = urlsplit(f"//{request.headers.get('host', 'localhost')}").hostname or ""
        except ValueError:
            host = ""
        known = ("localhost", *(name.lower().rstrip(".") for name in self.hosts))
        if _address(host) is None and host.rstrip(".") not in known:
            raise HTTPException(421, f"add {host!r} to http.hosts, or use the machine's address")


class Guard:
    """Middleware. A probe is always answered; `request.state.trusted` says if in detail."""

    def __init__(self, app: ASGIApp, access: HttpAccess) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request, app = Request(scope, receive), self._app
        request.state.trusted = False
        try:
            self._access.check(request)
            request.state.trusted = True
            if request.method == "POST":
                request.state.body = await _body(request)
        except ClientDisconnect:
            return
        except HTTPException as refusal:
            if scope["path"] not in PROBES:
                app = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
        await app(scope, receive, send_with_headers)


def _check_origin(request: Request) -> None:
    headers = request.headers
    site, origin = headers.get("sec-fetch-site"), headers.get("origin")
    is_own = origin is None or origin.partition("://")[2] == headers.get("host")
    if not (site == "same-origin" if site else is_own):
        raise HTTPException(403, "a page of another site may not make changes")
    # Such a page cannot send this type without the browser asking first.
    kind = headers.get("content-type", "").partition(";")[0].strip().lower()
    if request.method == "POST" and kind != "application/json":
        raise HTTPException(415, "send it with Content-Type: application/json")


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for part in request.stream():
                body += part
                if len(body) > MAX_BODY_BYTES:
                    raise HTTPException(413, f"a request may hold {MAX_BODY_BYTES:,} bytes")
    except TimeoutError:
        raise HTTPException(408, f"the request did not arrive in {BODY_SECONDS} s") from None
    return bytes(body)


def _address(text: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(text)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
