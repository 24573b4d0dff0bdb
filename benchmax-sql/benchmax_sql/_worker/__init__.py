"""What the grading processes run. It imports only the standard library, so that they start quickly."""
