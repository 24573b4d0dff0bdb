"""The published benchmax's reward helpers that ask a model. The arithmetic is theirs, and the prompts are ours."""
