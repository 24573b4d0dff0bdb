"""Threads, event loops, time limits, JSON, files and secrets. Nothing here knows of environments."""
