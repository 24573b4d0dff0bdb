"""Written for 0.1.2.dev36, on its search environment."""

from benchmax.envs.postgres_search.search_env import SearchEnv
from library import Library


class Atlas(SearchEnv):
    system_prompt = SearchEnv.render_system_prompt(corpus_description="an atlas", max_search_calls=4)

    def __init__(self, judge_url: str):
        super().__init__(
            Library(), judge_base_url=judge_url, judge_model="judge", judge_token_provider=lambda: "k"
        )
