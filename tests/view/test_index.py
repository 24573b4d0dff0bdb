"""The index's work grows in step with the run."""

import benchmax
from benchmax_view._index import RunIndex
from benchmax_view._overview import overview


async def test_the_overview_does_not_scan_the_run_for_each_rollout(tmp_path):
    async def steps_of_sqlite(rollouts):
        env, out = benchmax.make("qa", options={"size": rollouts}), tmp_path / str(rollouts)
        await benchmax.run(env, benchmax.ReferencePlayer(), out=out, split="train")
        run, steps = RunIndex(out), []
        run.refresh()
        run._database.set_progress_handler(lambda: steps.append(1), 100)
        overview(run)
        return len(steps)

    assert await steps_of_sqlite(400) < 6 * await steps_of_sqlite(100)
