"""The check for a write path, over HTTP."""

import asyncio
import http.client
import json
import os
import ssl
from contextlib import closing, suppress
from typing import Any, TypedDict
from urllib.parse import urlencode, urlsplit

from ._errors import Invalid, Unavailable, parse_problem

_TIMEOUT_SECONDS = 6


class Settings(TypedDict, total=False):
    """Each defaults to its LEASEFENCE_ variable, as for the command."""

    url: str
    namespace: str
    api_key: str
    ca_file: str


def check(
    resource: str, token: int | str | None, secret: str | None, settings: Settings | None = None
) -> dict[str, Any]:
    """Return the lease if it is held now, covers the resource and has that secret. Otherwise raise.

    The lease can end between this and the commit, so a check alone is not a fence.
    """

    def setting(name: str) -> str:
        return str((settings or {}).get(name) or os.environ.get(f"LEASEFENCE_{name.upper()}", "")).strip()

    # The service refuses an empty secret, while it would skip a missing one.
    body = json.dumps({"resource": resource, "token": token, "secret": secret or ""})
    path = "/v1/check?" + urlencode({"namespace": setting("namespace") or "default"})
    headers = {"Authorization": f"Bearer {setting('api_key')}"} if setting("api_key") else {}

    def check_at(url: str) -> dict[str, Any]:
        server = urlsplit(url.strip())
        try:
            with closing(_connect(server.scheme, server.netloc, setting("ca_file"))) as connection:
                connection.request("POST", server.path.rstrip("/") + path, body, headers)
                reply = connection.getresponse()
                return _lease(reply.status, reply.read())
        except (OSError, http.client.HTTPException) as error:
            raise _unavailable(f"the service did not answer: {error}") from error

    *others, last = (setting("url") or "http://127.0.0.1:7433").split(",")
    for url in others:
        with suppress(Unavailable):
            return check_at(url)
    return check_at(last)


async def check_async(
    resource: str, token: int | str | None, secret: str | None, settings: Settings | None = None
) -> dict[str, Any]:
    """As check, without blocking the event loop."""
    return await asyncio.to_thread(check, resource, token, secret, settings)


def _connect(scheme: str, address: str, ca_file: str) -> http.client.HTTPConnection:
    if scheme not in ("http", "https") or not address or "@" in address:
        raise Invalid({"code": "INVALID", "detail": "url: give http://HOST:PORT or https://HOST:PORT"})
    if scheme == "http":
        return http.client.HTTPConnection(address, timeout=_TIMEOUT_SECONDS)
    context = ssl.create_default_context()
    if ca_file:
        context.load_verify_locations(ca_file)
    return http.client.HTTPSConnection(address, timeout=_TIMEOUT_SECONDS, context=context)


def _lease(status: int, body: bytes) -> dict[str, Any]:
    with suppress(ValueError):
        lease = json.loads(body)
        if status == http.client.OK and isinstance(lease, dict) and lease.get("state") == "held":
            return lease
    raise parse_problem(body) or _unavailable(f"the reply, with status {status}, is not from Leasefence")


def _unavailable(detail: str) -> Unavailable:
    return Unavailable({"code": "UNAVAILABLE", "detail": detail})
