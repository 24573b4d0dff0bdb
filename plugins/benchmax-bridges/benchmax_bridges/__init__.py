"""Other projects' environments, by name: `reasoning-gym`, `textarena`, `openenv`, `verifiers` and `inspect`."""

__all__ = ()
