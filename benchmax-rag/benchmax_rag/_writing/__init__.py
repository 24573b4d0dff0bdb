"""``benchmax questions``: a model writes questions about a corpus, and filters keep the sound ones."""
