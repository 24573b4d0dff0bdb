"""What `run.json` says about a run."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import attrs

import benchmax


@attrs.frozen
class About:
    folder: Path
    meta: dict[str, Any]
    status: str | None
    """`run.json`'s, or `killed` if that says `running` and nothing is."""
    has_reference_tools: bool
    """A page that is open looks for signs of gaming again when this changes."""

    @classmethod
    def read(cls, folder: str | Path) -> About:
        run = benchmax.Run(folder)
        status = run.meta.get("status")
        if status == "running" and not _is_being_written(run.folder):
            run = benchmax.Run(folder)  # It may have ended just now.
            status = "killed" if run.meta.get("status") == "running" else run.meta.get("status")
        return cls(run.folder, run.meta, status, (run.folder / "reference_tools.json").exists())

    @property
    def name(self) -> str:
        return self.folder.resolve().name.encode(errors="replace").decode()

    @property
    def env(self) -> str | None:
        return self.meta.get("name")

    @property
    def model(self) -> str | None:
        return self.meta.get("model")

    @property
    def tools(self) -> list[str]:
        return [tool["function"]["name"] for tool in self.meta.get("tools") or ()]

    @property
    def report(self) -> list[tuple[str, str]]:
        reports = (self.meta.get("summary") or {}).get("reports") or {}
        return [(name.replace("_", " "), _inline(value)) for name, value in reports.items()]

    @property
    def facts(self) -> list[tuple[str, str]]:
        """The settings, as label and text. The data's path is cut to its last part, since the page gets shared."""
        facts = {
            "Environment": self.env,
            "Data": self._spec("data") and Path(self._spec("data")).name,
            "Split": self.meta.get("split"),
            "Options": self._spec("options"),
            "Plugins": [item[0] if isinstance(item, list) else item for item in self._spec("plugins") or ()],
            "Model": self.model,
            "Sampling": self.meta.get("sampling"),
            "Group size": self.meta.get("group_size"),
            "Started": self.meta.get("started"),
            "Status": self.status,
            "Digest": str(self.meta.get("digest") or "")[:12],
        }
        return [(label, _inline(value)) for label, value in facts.items() if value]

    def weight(self, reward: str) -> float:
        return float((self.meta.get("reward_weights") or {}).get(reward, 1.0))

    def _spec(self, key: str) -> Any:
        return (self.meta.get("env") or {}).get(key)

    def differences(self, other: About) -> list[str]:
        """Warn of whatever makes two runs' rewards mean different things."""
        warnings = []
        if self.env != other.env:
            warnings.append(f"The environments differ: {self.env} in A, {other.env} in B.")
        elif self.meta.get("digest") != other.meta.get("digest"):
            a, b = self._spec("options") or {}, other._spec("options") or {}
            changed = [key for key in sorted({*a, *b}) if a.get(key) != b.get(key)]
            changed += ["plugins"] * (self._spec("plugins") != other._spec("plugins"))
            what = f"settings ({', '.join(changed)})" if changed else "code"
            warnings.append(f"The environments differ in their {what}.")
        sources = [
            f"{Path(about._spec('data') or 'built-in rows').name} ({about.meta.get('split') or 'eval'})"
            for about in (self, other)
        ]
        if sources[0] != sources[1]:
            warnings.append(f"The data differ: {sources[0]} in A, {sources[1]} in B.")
        for letter, about in zip("AB", (self, other), strict=True):
            if about.status in ("running", "interrupted", "killed"):
                warnings.append(f"{letter} has not finished.")
        return warnings


def _is_being_written(folder: Path) -> bool:
    """A run holds a lock on its folder for as long as its process lives."""
    if sys.platform == "win32":
        return True
    import fcntl

    try:
        with (folder / ".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "\n".join(f"{key}: {_scalar(item)}" for key, item in value.items())
    return ", ".join(map(_scalar, value)) if isinstance(value, list) else _scalar(value)


def _scalar(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
