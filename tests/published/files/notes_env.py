"""Written for 0.1.2.dev22, on a folder of MCP servers."""

from pathlib import Path

from benchmax.envs.mcp import ParallelMcpEnv
from benchmax.envs.mcp.provisioners import LocalProvisioner
from benchmax.envs.types import StandardizedExample


class Notes(ParallelMcpEnv):
    def __init__(self, **kwargs):
        folder = Path(__file__).parent / "workdir"
        super().__init__(folder, LocalProvisioner(folder, num_servers=1), allowed_tools=["append"], **kwargs)

    @classmethod
    def dataset_preprocess(cls, example, **kwargs):
        return StandardizedExample(
            prompt=example["task"], ground_truth=example["note"], init_rollout_args=None
        )

    async def init_rollout(self, rollout_id, **rollout_args):
        await super().init_rollout(rollout_id)
        await self.copy_content_to_workspace(rollout_id, "Dear ", "note.txt")
