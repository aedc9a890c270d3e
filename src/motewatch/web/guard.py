"""What every request passes first: the checks of Host, Origin, token and size."""

import ipaddress
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from motewatch.web import limits
from motewatch.web.responses import refusal

_HEADERS = [
    (b"content-security-policy", b"default-src 'self'; img-src 'self' data:; frame-ancestors 'none'; base-uri 'none'"),
    (b"x-content-type-options", b"nosniff"),
    (b"cache-control", b"no-store"),
]
_TOO_LARGE = f"The body is past the limit of {limits.BODY_BYTES // 2**20} MiB."


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None, beyond_loopback: bool) -> None:
        self._app, self._token, self._beyond_loopback = app, token, beyond_loopback

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            size += len(message.get("body", b""))
            if size > limits.BODY_BYTES:
                raise HTTPException(413, _TOO_LARGE)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS]
            await send(message)

        await (self._check(scope) or self._app)(scope, counted, marked)

    def _check(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            name = ""
        # Another site's name that resolves to this machine must not reach the API. Beyond loopback, the token stops it.
        if not (self._beyond_loopback or is_loopback(name)):
            return refusal(403, ("header", "host"), "This server answers only as localhost.")
        if origin is not None and origin not in (f"http://{host}", f"https://{host}"):
            return refusal(403, ("header", "origin"), "Requests from other sites are refused.")
        if self._token is not None and scope["path"].startswith(("/api/", "/metrics")):
            given = headers.get("authorization", "").removeprefix("Bearer ")
            if not secrets.compare_digest(given.encode(), self._token.encode()):
                return refusal(
                    401, ("header", "authorization"), "Send the server's token as: Authorization: Bearer TOKEN."
                )
        length = headers.get("content-length", "0")
        return refusal(413, ("body",), _TOO_LARGE) if length.isdigit() and int(length) > limits.BODY_BYTES else None
