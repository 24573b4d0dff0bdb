"""Its releases 0.2.x, whose classes create a dataset and score a whole rollout."""
