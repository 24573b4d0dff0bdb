"""`benchmax train`. `_command` reads the flags, and `_job` is the whole training from start to end."""
