"""A layer that makes the host's own programs the base of a machine."""

import glob
import hashlib
import os
import shutil
import sys
from pathlib import Path

from benchmax.utils import replacing
from benchmax_sandbox._inside import kernel, view

FOLDER_LIST = "host-folders"
_SYSTEM = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64"]
_ETC = """
    alternatives debian_version fonts java* ld.so.cache ld.so.conf ld.so.conf.d localtime mime.types os-release
    pki/ca-trust/extracted pki/tls/certs/ca-bundle.crt protocols python3* services ssl/certs ssl/openssl.cnf terminfo
"""
_EMPTY = [
    "home",
    "mnt",
    "opt",
    "root",
    "run",
    "srv",
    "tmp",
    "usr",
    "var/cache",
    "var/lib",
    "var/log",
    "var/tmp",
]
_WRITABLE = ["*/", "lib/*/", "share/man/*/", "python3*/*-packages/", "lib/python3*/*-packages/"]
_FILES = {
    "passwd": "root:x:0:0:root:/root:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
    "group": "root:x:0:\nnogroup:x:65534:\n",
    "nsswitch.conf": "passwd: files\ngroup: files\nhosts: files dns\n",
}


def host_layer(cache: Path) -> Path:
    """Return the layer, building it under `cache` if the host's software has changed."""
    wanted = [
        path for path in [*_SYSTEM, f"{sys.base_prefix}/bin", f"{sys.base_prefix}/lib"] if os.path.isdir(path)
    ]
    traces = [view.trace(path) for path in wanted]
    shown = view.outermost([real for _, real in traces])
    # /usr/local is listed again, to stay writable where /usr cannot be.
    shown += ["/usr/local"] * (os.path.isdir("/usr/local") and not os.path.islink("/usr/local"))
    stamps = [
        (path, os.stat(path).st_mtime_ns) for path in [*wanted, "/etc/ld.so.cache"] if os.path.exists(path)
    ]
    layer = cache / f"host-{hashlib.sha256(repr((stamps, os.geteuid())).encode()).hexdigest()[:16]}"
    if layer.is_dir():
        return layer

    with replacing(layer) as draft:
        draft.mkdir(0o700)
        _fill_root(
            draft / "0", shown, {link: target for links, _ in traces for link, target in links.items()}
        )
        for number, folder in enumerate(shown, 1):
            # A folder takes its owner from the top layer. Our own empty copies let a machine write in the host's.
            (draft / str(number)).mkdir()
            for name in (name for pattern in _WRITABLE for name in glob.glob(pattern, root_dir=folder)):
                if os.path.realpath(f"{folder}/{name}") == f"{folder}/{name}".rstrip("/"):
                    (draft / str(number) / name).mkdir(parents=True, exist_ok=True)
        (draft / FOLDER_LIST).write_text("\n".join(shown))
        _hand_over(draft)
    return layer


def _fill_root(root: Path, shown: list[str], links: dict[str, str]) -> None:
    for name in ["etc", *_EMPTY, *(path.lstrip("/") for path in shown)]:
        (root / name).mkdir(parents=True, exist_ok=True)
    for link, target in links.items():
        (path := root / link.lstrip("/")).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)
    for source in (Path(path) for pattern in _ETC.split() for path in glob.glob(f"/etc/{pattern}")):
        (copy := root / source.relative_to("/")).parent.mkdir(parents=True, exist_ok=True)
        if source.is_dir():
            shutil.copytree(source, copy, symlinks=True, ignore=_private)
        elif source.exists():
            shutil.copy(source, copy)
    for name, text in _FILES.items():
        (root / "etc" / name).write_text(text)


def _private(folder: str, names: list[str]) -> list[str]:
    return [name for name in names if not os.lstat(os.path.join(folder, name)).st_mode & 0o004]


def _hand_over(draft: Path) -> None:
    """Root's machines run as nobody, who then has to own the layer."""
    if os.geteuid() != 0:
        return
    try:
        for path in draft.rglob("*"):
            os.chown(path, kernel.NOBODY, kernel.NOBODY, follow_symlinks=False)
    except OSError:  # The root of a rootless container has no such user, and its machines run as itself.
        return
