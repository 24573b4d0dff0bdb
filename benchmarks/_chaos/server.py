"""The loopback server behind a trial's model and services. It can die and come back at the same address."""

import asyncio
import logging
import socket

from aiohttp import web

from benchmax.utils import LoopThread, wait_on

from .services import BusyMcpServer, CrowdedSearch, embed, judge

# A killed runner hangs up in the middle of its requests, and so does this server when it dies.
HANG_UPS = (ConnectionError, asyncio.InvalidStateError)
logging.getLogger("aiohttp.server").addFilter(
    lambda record: not (record.exc_info and isinstance(record.exc_info[1], HANG_UPS))
)


class Server:
    def __init__(self, model):
        self.search = CrowdedSearch(model.mistakes)
        self._routes = {
            "/v1/chat/completions": model.answer,
            "/v1/embeddings": embed,
            "/judge/v1/chat/completions": judge,
            "/v2/namespaces/shelves/query": self.search.answer,
            "/mcp": BusyMcpServer().answer,
        }

    def __enter__(self):
        # This socket never listens. It keeps the port ours while the server is dead.
        self._placeholder = socket.socket()
        self._placeholder.bind(("127.0.0.1", 0))
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        self.origin = "http://{}:{}".format(*self._placeholder.getsockname())
        self._thread = LoopThread("stress-server")
        self.revive()
        return self

    def __exit__(self, *_):
        self.die()
        self._thread.close()
        self._placeholder.close()

    def die(self):
        wait_on(self._thread.loop, self._runner.cleanup())

    def revive(self):
        wait_on(self._thread.loop, self._listen())

    async def _listen(self):
        app = web.Application(client_max_size=2**26)
        app.add_routes(web.post(path, handler) for path, handler in self._routes.items())
        self._runner = web.AppRunner(app, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, *self._placeholder.getsockname(), reuse_port=True).start()
