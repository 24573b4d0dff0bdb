"""The published benchmax's two search environments, over a search client of the author's."""
