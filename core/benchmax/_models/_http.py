"""A model server's address, the proxy that leads there, and a bounded reading of its reply."""

from __future__ import annotations

import urllib.parse
from typing import TYPE_CHECKING

from .._kernel._errors import EndpointError, UsageError
from .._plumbing._limits import MAX_REPLY_BYTES

if TYPE_CHECKING:
    import aiohttp


async def read_body(response: aiohttp.ClientResponse) -> bytes:
    stream, chunks, size = response.content, [], 0
    while chunk := await stream.readany():
        chunks.append(chunk)
        size, is_whole = size + len(chunk), stream.at_eof()
        if size > MAX_REPLY_BYTES or (not is_whole and (response.content_length or 0) > MAX_REPLY_BYTES):
            raise EndpointError(f"The reply is larger than the limit of {MAX_REPLY_BYTES >> 20} MiB.")
        if is_whole:
            break
    return b"".join(chunks)


def checked_url(url: str) -> str:
    url = url.strip().rstrip("/").removesuffix("/chat/completions")
    try:
        parts = urllib.parse.urlsplit(url)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if "@" in url.partition("://")[2].partition("/")[0] or "?" in url:
        raise UsageError(
            "The base URL must hold no credential or query. Give the key as auth, or --api-key-env."
        )
    if not valid:
        raise UsageError(f"{url!r} is not a base URL. One looks like http://127.0.0.1:8000/v1.")
    return url


def proxy_for(url: str) -> str | None:
    """Read the proxy variables once; aiohttp's `trust_env` would for each request, and would read .netrc too."""
    import urllib.request

    parts = urllib.parse.urlsplit(url)
    host = parts.hostname or ""
    if host in ("localhost", "::1") or host.startswith("127.") or urllib.request.proxy_bypass(host):
        return None
    return urllib.request.getproxies().get(parts.scheme)
