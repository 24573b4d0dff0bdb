"""Written for 0.2.5, on its search environment."""

from benchmax.auth import StaticBearerAuth
from benchmax.rag import RagEnv
from library import Library


class AsyncLibrary(Library):
    async def search(self, query, mode="auto", top_k=10):
        return super().search(query)


class Atlas(RagEnv):
    def __init__(self, judge_url: str):
        super().__init__(
            AsyncLibrary(),
            judge_base_url=judge_url,
            judge_model="judge",
            judge_auth=StaticBearerAuth("unused"),
        )
