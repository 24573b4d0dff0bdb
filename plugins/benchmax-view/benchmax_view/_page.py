"""The page: one HTML document that loads nothing else."""

from __future__ import annotations

import base64
import hashlib
from importlib import resources

import msgspec

_SCRIPTS = ("dom", "data", "charts", "overview", "training", "transcript", "rollouts", "compare", "app")
_NOTHING, _SELF = "'none'", "'self'"


def render(embedded: object = None) -> bytes:
    """Return the page. With `embedded` data it needs no server, and its policy lets it reach none."""
    static = resources.files("benchmax_view") / "static"
    style = (static / "style.css").read_text("utf-8")
    script = '"use strict";\n' + "\n".join((static / f"{name}.js").read_text("utf-8") for name in _SCRIPTS)
    policy = (
        f"default-src 'none'; script-src {_hash(script)}; style-src {_hash(style)}; img-src data:; "
        f"connect-src {_NOTHING if embedded else _SELF}; base-uri 'none'; form-action 'none'"
    )
    # With no "<" left in it, nothing in the data can end its element or open a comment.
    data = msgspec.json.encode(embedded).replace(b"<", b"\\u003c")
    head = (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">'
        f"<title>benchmax</title><style>{style}</style></head>\n"
        '<body><noscript>This page needs JavaScript.</noscript><script id="data" type="application/json">'
    )
    return head.encode() + data + f"</script>\n<script>{script}</script></body></html>\n".encode()


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
