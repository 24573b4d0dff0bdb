"""Limits of the services and machines that rag runs on."""

import asyncio
import os

import pytest
from aiohttp import web

import benchmax
from benchmax_rag._stores import TurbopufferSearch
from support.rag import serving


async def test_turbopuffer_gets_sixteen_queries_at_once_and_no_more(monkeypatch):
    monkeypatch.setenv("TURBOPUFFER_API_KEY", "key")
    full, open_now, peak = asyncio.Event(), 0, 0

    async def query(request):
        nonlocal open_now, peak
        open_now += 1
        peak = max(peak, open_now)
        if open_now == 16:
            asyncio.get_running_loop().call_later(0.2, full.set)
        await full.wait()
        open_now -= 1
        rows = [{"id": 1, "$dist": 1.0, "content": "a car"}]
        return web.json_response({"rows": rows, "billing": {}, "performance": {}})

    async with serving(query) as url:
        client = TurbopufferSearch(namespace="n", url=url)
        found = await asyncio.gather(*(client.search("car") for _ in range(40)))
        await client.close()
    assert (peak, sum(map(len, found))) == (16, 40)


@pytest.mark.parametrize("name", ["rag", "crm", "wiki"])
@pytest.mark.parametrize("exists", [False, True], ids=["cannot be made", "read-only"])
async def test_a_cache_that_cannot_be_written_is_named_with_its_variable(name, exists, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    cache = tmp_path if exists else tmp_path / "file/cache"
    monkeypatch.setenv("BENCHMAX_CACHE", str(cache))
    # Permission bits mean nothing to root, which is who CI runs as.
    access = os.access
    monkeypatch.setattr(os, "access", lambda path, mode: access(path, mode) and mode != os.W_OK)
    with pytest.raises(benchmax.UsageError, match=f"{cache}.*BENCHMAX_CACHE"):
        async with benchmax.make(name) as env:
            next(env.examples())


async def test_a_files_name_cannot_steer_the_terminal_through_a_warning(tmp_path, caplog):
    (tmp_path / "a.md").write_text("A fast car.")
    (tmp_path / "b.\x1b[2J").touch()
    rows = [{"question": "Which car?", "answer": "A", "sources": ["a.md"]}]
    async with benchmax.make("rag", data=rows, options={"corpus": str(tmp_path)}):
        pass
    (warning,) = [message for message in caplog.messages if "Left out" in message]
    assert "\x1b" not in warning and "\\x1b" in warning
