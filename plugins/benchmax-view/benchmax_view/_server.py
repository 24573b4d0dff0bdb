"""Serving the page on loopback."""

from __future__ import annotations

import socketserver
import sqlite3
import sys
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

import benchmax
from benchmax_view._page import render
from benchmax_view._site import Site

_LOCAL_NAMES = ("127.0.0.1", "localhost", "[::1]")


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    # On Windows this option would let two viewers take one port.
    allow_reuse_address = sys.platform != "win32"
    request_queue_size = 64

    def __init__(self, site: Site, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.site, self.page = site, render()
        self.url = f"http://127.0.0.1:{self.server_address[1]}/"

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: Server
    timeout = 60

    def do_GET(self) -> None:
        host, address = self.headers.get("Host", ""), urlsplit(self.path)
        # A web page elsewhere can point a name of its own at this machine. The port may be a tunnel's.
        if host not in _LOCAL_NAMES and host.rpartition(":")[0] not in _LOCAL_NAMES:
            self._send(403, "text/plain", b"Open the viewer as 127.0.0.1 or localhost.")
        elif address.path == "/":
            self._send(200, "text/html", self.server.page)
        elif address.path.startswith("/api/"):
            try:
                answer = self.server.site.answer(address.path[5:], dict(parse_qsl(address.query)))
            except (ValueError, OSError, sqlite3.Error, benchmax.UsageError) as error:
                self._send(400, "text/plain", str(error).encode(errors="replace"))
            else:
                self._send(200, "application/json", msgspec.json.encode(answer))
        else:
            self._send(404, "text/plain", b"There is no such page.")

    def _send(self, status: int, kind: str, body: bytes) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Cache-Control", "no-store")
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cross-Origin-Resource-Policy", "same-origin")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Stay quiet: the page asks for news every second."""
