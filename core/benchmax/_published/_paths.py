"""Which of the published project's modules we offer, where their names come from, and what to use for the rest."""

# A module's homes are searched in order. One that starts with a dot is in this package. Any other is an entry point
# of the group `benchmax.published`, which whichever distribution has that subject provides.
_HOMES = {
    # 0.1.x
    "envs.base_env": ".v01._base .v01._provisioned .v01._types .v01._prompts .v01._tracking",
    "envs.types envs.example_id": ".v01._types",
    "envs.tracking envs.logging": ".v01._tracking",
    "envs.reward_helpers": ".v01._helpers ._scores",
    "prompts.tools": ".v01._prompts",
    "envs.mcp envs.mcp.parallel_mcp_env envs.local_mcp_env": "mcp",
    "envs.mcp.provisioners envs.mcp.provisioners.base_provisioner envs.mcp.provisioners.local_provisioner": "mcp",
    "envs.mcp.provisioners.manual_provisioner envs.mcp.provisioners.skypilot_provisioner": "mcp",
    "envs.math.math_env": "math",
    "envs.excel.excel_env": "excel",
    "envs.crm.crm_env": "crm",
    "envs.wikipedia.wiki_env envs.wikipedia.utils": "wikipedia",
    "envs.postgres_search.search_env rag.corpus.search_client": "search",
    "rubrics rubrics.rubric rubrics.reward_fns": "rubrics",
    "config platform platform.credentials platform.client platform.login": "._hosted",
    "platform.training_run platform.validation": "._hosted",
    "bundle bundle.bundler bundle.loader bundle.validator bundle.payload bundle.errors": "._bundle",
    # 0.2.x
    "envs envs.base envs.base.env envs.environment": ".v02._base .v02._types .v02._datasets ._auth ._identity",
    "envs.shared_types envs.base.openai_types": ".v02._types",
    "envs.dataset envs.base.dataset": ".v02._datasets",
    "envs.identity": "._identity",
    "auth": "._auth clients",
    "rewards.deterministic": ".v02._helpers ._scores",
    "rewards": ".v02._helpers ._scores rewards diversity",
    "rewards.judge rewards.rubric rewards.scoring rewards.adaptive": "rewards",
    "rewards.diversity": "diversity",
    "rag rag.env rag.search": "rag clients",
    "rag.embed": "clients",
}
HOMES = {f"benchmax.{path}": homes.split() for paths, homes in _HOMES.items() for path in paths.split()}
PACKAGES = {path.rsplit(".", depth)[0] for path in HOMES for depth in range(path.count("."))}

_OWN_CLIENT = "Give the environment your own search client: an object with `search` and `available_modes`."
_COPY_IT = "It is an example: copy the file beside your own, where it loads as any other."
INSTEAD = {
    "benchmax.adapters": "Drive an environment with benchmax.classic.Stepper, or train with `benchmax train`.",
    "benchmax.envs.harbor": "`benchmax list` shows the environment that runs such tasks. Give it their folder.",
    "benchmax.envs.mcp.server_pool": "ParallelMcpEnv keeps its own pool of servers.",
    "benchmax.envs.postgres_search.linker_env": _COPY_IT,
    "benchmax.envs.search": _COPY_IT,
    "benchmax.envs.skypilot": "Use ParallelMcpEnv with a LocalProvisioner.",
    "benchmax.envs.telestich": _COPY_IT,
    "benchmax.multi_model": "Call a model with benchmax.Endpoint.",
    "benchmax.rag.chunkers": "`benchmax list` shows the environment that indexes a folder of documents.",
    "benchmax.rag.corpus": _OWN_CLIENT,
    "benchmax.rag.qa_generation": "Give the environment a file of questions with --data.",
    "benchmax.sft": "`benchmax export` writes data for supervised training.",
    "benchmax.traces": "Save the traces as rows of messages, and give them with --data.",
}
