"""Its releases 0.1.x, whose classes are driven by rollout id."""
