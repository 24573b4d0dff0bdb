"""The sizes past which input is refused or cut. docs/limits.md explains each."""

import contextlib

MAX_ROW_BYTES = 16 * 2**20
MAX_JSON_FILE_BYTES = 256 * 2**20
MAX_DEPTH = 64
MAX_REPLY_BYTES = 32 * 2**20
MAX_ARGUMENT_CHARS = 2**20
MAX_CALLS_PER_TURN = 64
MAX_IMAGE_BYTES = 8 * 2**20
MAX_LOG_LINES = 1000
MAX_LOG_CHARS = 10_000
MAX_QUEUED_EVENTS = 10_000
MAX_BUNDLE_BYTES = 2 * 2**30
MAX_BUNDLE_FILES = 50_000
MAX_MANIFEST_BYTES = 16 * 2**20
MAX_OPEN_FILES = 2**16


def raise_open_file_limit() -> None:
    """Each rollout in flight holds a socket or more, and the usual soft limit is 1,024."""
    with contextlib.suppress(ImportError, ValueError, OSError):
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
        if 0 <= soft < wanted:
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
