"""A whole training with TRL: check, measure, warm start, GRPO, measure again, save.

Each stage leaves something in the folder, and is skipped when that is there, so the same command resumes. With
several processes, all train and the first does the rest.
"""

from __future__ import annotations

import contextlib
import datetime
import gc
import os
import shutil
import sys
from collections.abc import Callable, Iterator
from typing import Any

import accelerate
import filelock
import torch
import transformers

import benchmax
import benchmax_view
from benchmax import Env, FatalError, Outcome, UsageError, cli
from benchmax.utils import replacing

from .._host import keep_open, shutdown, submit
from .._pretrained import best_device, load_part
from .._samplers import Sampler
from . import _model, _warm_start
from ._audit import require_sound_reward
from ._evaluation import curve_points, evaluate, require_agent_reached_model, stored_meta
from ._gaming import GamingWatch
from ._grpo import last_checkpoint, roles_in_training, run_grpo
from ._output import describe_score, is_first_process, say
from ._preparation import leaves, read_splits, unseen, without_trackers
from ._settings import Settings


def train(env: Env, sampler: Sampler, settings: Settings, config: dict[str, Any]) -> dict[str, Any]:
    os.environ.setdefault("TRL_EXPERIMENTAL_SILENCE", "1")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # The other processes wait while the first evaluates.
    state = accelerate.PartialState(cpu=best_device().type == "cpu", timeout=datetime.timedelta(days=1))
    with contextlib.ExitStack() as stack:
        stack.callback(shutdown)
        job = _Job(env, sampler, settings, state)
        job.prepare()
        if is_first_process():
            stack.enter_context(_claimed(settings))
            cli.write_config(settings.out, config)
        try:
            result = job.run()
        except torch.OutOfMemoryError as error:
            raise FatalError(
                "The device ran out of memory. Lower --micro-batch, --groups or --max-tokens."
            ) from error
    state.wait_for_everyone()
    state.destroy_process_group()
    return result


@contextlib.contextmanager
def _claimed(settings: Settings) -> Iterator[None]:
    try:
        settings.out.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(settings.out / ".lock").acquire(timeout=0)
    except filelock.Timeout:
        raise UsageError(f"Another training is writing to {settings.out}.") from None
    except OSError as error:
        raise UsageError(
            f"Cannot write to {settings.out}: {error.strerror}. Choose another --out."
        ) from error
    with lock:
        yield


class _Job:
    def __init__(self, env: Env, sampler: Sampler, settings: Settings, state: Any) -> None:
        self.env, self.unwatched = env, without_trackers(env)
        self.sampler, self.settings, self.state = sampler, settings, state
        self.resumed_step = last_checkpoint(settings)[0]
        self.warm_weights = settings.checkpoints / "warm-start.pt"
        self.scores: dict[str, dict[str, Any]] = {}
        self.watch: GamingWatch | None = None

    def prepare(self) -> None:
        """Refuse what cannot work, before the weights are loaded or anything is written."""
        env, settings = self.unwatched, self.settings
        if (rollouts := settings.groups * settings.group_size) % self.state.num_processes:
            raise UsageError(
                f"{self.state.num_processes} processes cannot share {rollouts} rollouts. Change --groups."
            )
        if settings.steps < self.resumed_step:
            raise UsageError(f"{settings.out} has reached step {self.resumed_step}, which is past --steps.")
        if settings.warm_start and settings.has_agent:
            raise UsageError(
                "--warm-start teaches the reference player's ways, which are not the agent's. Drop it."
            )
        self.cast = benchmax.Cast(env, **settings.cast)
        if roles_in_training(env, self.cast) > 1:
            say(
                "The model plays against itself, so its scores say little. Measure it with `benchmax run --role`."
            )
        if settings.warm_start and (
            bare := [part.name for part in leaves(env) if not hasattr(part, "reference")]
        ):
            raise UsageError(f"--warm-start needs a reference player, and {bare[0]} has none.")
        self._require_same_code()
        self.splits = read_splits(
            env, max_examples=settings.max_examples, eval_examples=settings.eval_examples
        )
        self.sampler.begin(self.splits.parts, settings.seed)
        examples = [example for part in self.splits.parts for example in part.examples]
        say(f"{len(examples):,} examples to train on, and {len(self.splits.held_out):,} to evaluate.")
        self.tokenizer, config = _model.load_tokenizer(settings), load_part("AutoConfig", settings.model)
        _model.require_memory(config, self.state.device, settings)
        if is_first_process() and not settings.no_check and not (settings.out / "before").exists():
            require_sound_reward(env)
        submit(keep_open(env)).result()
        _model.require_room(env, examples + self.splits.held_out, self.tokenizer, config, settings)

    def _require_same_code(self) -> None:
        out = self.settings.out
        before, cast_digest = stored_meta(out / "before"), self.cast.describe().get("cast_digest")
        if self.resumed_step and before.get("digest") != self.unwatched.digest:
            changed = "the environment's code"
        elif before.get("status") == "finished" and before.get("cast_digest") != cast_digest:
            changed = "the code of its agent or opponent"
        else:
            return
        raise UsageError(f"Cannot resume {out}: {changed} has changed. Choose another --out.")

    def run(self) -> dict[str, Any]:
        settings = self.settings
        self.model = _model.load_for_training(settings, self.state.device)
        gc.freeze()  # transformers collects garbage after every generation, which need not walk the libraries.
        with self._recording() as store:
            self._evaluate("before", "before", 0)
            if settings.warm_start:
                self._warm_up()
                self._evaluate("warm start", "warm-start", 0)
            results = (settings.out / "model", settings.out / "after")
            finished = self.resumed_step == settings.steps and all(folder.is_dir() for folder in results)
            if not finished:
                self._grpo(store)
            self._evaluate("after", "after", settings.steps)
        if not is_first_process():
            return {}
        if not finished:
            _model.save_result(self.model, self.tokenizer, settings.out / "model")
        baselines = {"before": "before"} | ({"warm start": "warm-start"} if settings.warm_start else {})
        verdicts = {
            stage: benchmax_view.compare(settings.out / folder, settings.out / "after").to_json()
            for stage, folder in baselines.items()
        }
        return {
            "out": settings.out,
            "model": settings.out / "model",
            "scores": self.scores,
            "comparisons": verdicts,
        }

    @contextlib.contextmanager
    def _recording(self) -> Iterator[Callable[[int, list[Outcome]], None]]:
        if not is_first_process():
            yield lambda step, group: None
            return
        settings, stack = self.settings, contextlib.AsyncExitStack()
        sampling = {"temperature": settings.temperature, "max_tokens": settings.max_tokens}
        facts = {"model": f"local:{settings.model}", "sampling": sampling, "capture_tokens": True}
        facts |= {"split": "train", "group_size": settings.group_size} | self.cast.describe()
        recording = benchmax.record_training(
            self.env, settings.out / "rollouts", facts=facts, last_step=self.resumed_step
        )
        store = submit(stack.enter_async_context(recording)).result()
        try:
            yield store
        finally:
            submit(stack.__aexit__(*sys.exc_info())).result()

    def _warm_up(self) -> None:
        settings, model = self.settings, self.model
        if self.warm_weights.exists():
            model.load_state_dict(torch.load(self.warm_weights, weights_only=True), strict=False)
            return
        say(f"Warm start: {settings.warm_start_steps} steps on the reference player's episodes ...")
        examples = unseen(
            self.unwatched, settings.warm_start_split, self.splits.held_out, settings.max_examples
        )
        rows = submit(_warm_start.reference_rows(self.unwatched, examples, self.tokenizer, settings)).result()
        _warm_start.fine_tune(model, self.tokenizer, rows, settings)
        if is_first_process():
            with replacing(self.warm_weights, locked=True) as draft:
                torch.save(
                    {name: w.detach().cpu() for name, w in model.named_parameters() if w.requires_grad}, draft
                )

    def _grpo(self, store: Callable[[int, list[Outcome]], None]) -> None:
        out = self.settings.out
        if self.resumed_step:
            say(f"Resuming after step {self.resumed_step}.")
        if is_first_process():  # These belong to weights that training is about to replace.
            later = [
                folder for folder in out.glob("evals/step-*") if int(folder.name[5:]) > self.resumed_step
            ]
            for folder in (out / "model", out / "after", *later):
                shutil.rmtree(folder, ignore_errors=True)
            self.watch = GamingWatch(self.unwatched, out)

        def finish_step(step: int, groups: list[list[Outcome]]) -> None:
            assert self.watch  # Only the first process finishes steps.
            for group in groups:
                store(step, group)
                self.watch.add(step, group)
            self.watch.warn()

        run_grpo(
            self.model,
            self.tokenizer,
            self.env,
            self.cast,
            self.sampler,
            self.settings,
            processes=self.state.num_processes,
            store=finish_step,
            evaluate=lambda step: self._evaluate(f"step {step}", f"evals/step-{step}", step),
        )

    def _evaluate(self, stage: str, folder: str, step: int) -> None:
        """Score the weights as they are, unless that folder holds their finished run already."""
        if not is_first_process():
            return
        out = self.settings.out / folder
        if (stored := stored_meta(out)).get("status") == "finished":
            summary = stored["summary"]
        else:
            count = len(self.splits.held_out)
            summary = evaluate(
                self.unwatched, self.cast, self.model, self.tokenizer, self.settings, out, count
            )
            if stage == "before" and self.settings.has_agent:
                require_agent_reached_model(summary, out)
            self.env.emit("step", step=step, metrics=curve_points(summary))
        self.scores[stage] = summary["reward"]
        unscored = f", {summary['unscored']} unscored" if summary["unscored"] else ""
        say(f"Eval, {stage}: {describe_score(summary['reward'])}{unscored}")
        if self.watch:
            self.watch.add_eval(step, summary["reward"]["mean"])
