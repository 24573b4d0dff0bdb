"""Building a task's Dockerfile into layers for a machine, once for all who need it."""

import asyncio
import contextlib
import fnmatch
import functools
import hashlib
import os
import posixpath
import shlex
import sys
import tarfile
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from pathlib import Path
from typing import IO, Any

import attrs
import filelock
import pathspec

import benchmax
from benchmax.utils import in_thread, replacing
from benchmax_harbor import _dockerfile
from benchmax_harbor._dockerfile import Copy, Dockerfile, MakeFolder, Unsupported
from benchmax_harbor._sources import content_hash
from benchmax_sandbox import Machine, SandboxError

HOST = "host"
_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_BUILD_MB = 32768
# apt would change to a user of its own, and a machine has root alone.
_ADAPT = """
import os
if os.path.isdir("/etc/apt/apt.conf.d"):
    open("/etc/apt/apt.conf.d/99-sole-root", "w").write('APT::Sandbox::User "root";\\n')
os.makedirs("/tmp", exist_ok=True)
"""


class BuildError(Exception):
    pass


@attrs.frozen(kw_only=True)
class Recipe:
    """`roots` has `host` or a path for each image that the Dockerfile names."""

    context: Path
    dockerfile: Dockerfile
    roots: dict[str, str]


def has_network(config: Any, policy: str) -> bool:
    """Harbor takes silence to mean a public network. Here a task has to ask, unless `policy` is `on`."""
    asked = policy == "on" or (policy == "task" and "network_mode" in config.model_fields_set)
    return bool(asked and config.network_mode.value == "public")


def recipe_for(context: Path, docker_image: str | None, images: Mapping[str, str]) -> Recipe:
    """Raise Unsupported for what the local provider cannot build, and ValueError for what nothing could."""
    if any((context / name).exists() for name in ("docker-compose.yaml", "docker-compose.yml")):
        raise Unsupported("It uses Docker Compose.")
    prebuilt = docker_image and (
        not (context / "Dockerfile").exists() or _root_of(docker_image, images, exact=True)
    )
    text = f"FROM {docker_image}" if prebuilt else (context / "Dockerfile").read_text(encoding="utf-8")
    dockerfile = _dockerfile.parse(text, _PATH)
    base = _root_of(dockerfile.image, images) or (HOST if dockerfile.any_base else None)
    if base == HOST and sys.base_prefix not in ("/usr", "/usr/local"):
        # The host's Python comes before the system's, and after what a task installs in /usr/local.
        dockerfile = _dockerfile.parse(text, _PATH.replace(":/usr/sbin", f":{sys.base_prefix}/bin:/usr/sbin"))
    copies = [step for step in dockerfile.steps if isinstance(step, Copy)]
    wanted = {dockerfile.image: base} | {
        step.image: _root_of(step.image, images) for step in copies if step.image
    }
    roots = {}
    for image, root in wanted.items():
        if root is None:
            raise Unsupported(
                f'It needs the image {image}. Give its root file system with -o \'images={{"{image}": "PATH"}}\', '
                'or "host" if this host\'s programs will do, or use -o provider=docker.'
            )
        roots[image] = root if root == HOST else os.path.abspath(os.path.expanduser(root))
        if root != HOST and not os.path.exists(roots[image]):
            raise benchmax.UsageError(f"{root}, given for the image {image}, does not exist.")
    for step in copies:
        if step.image is None:
            _matches(context, step)
    return Recipe(context=context, dockerfile=dockerfile, roots=roots)


def _root_of(image: str, images: Mapping[str, str], *, exact: bool = False) -> str | None:
    patterns = (root for pattern, root in images.items() if not exact and fnmatch.fnmatchcase(image, pattern))
    return images.get(image) or next(patterns, None)


def _kept(context: Path) -> Callable[[Path], bool]:
    """Apply `.dockerignore`, whose patterns are anchored at the context."""
    listing = context / ".dockerignore"
    lines = (
        [line.strip() for line in listing.read_text(encoding="utf-8-sig").splitlines()]
        if listing.exists()
        else []
    )
    rules = [
        "!" * line.startswith("!") + posixpath.normpath("/" + line.removeprefix("!").lstrip("/"))
        for line in lines
        if line and not line.startswith("#")
    ]
    ignored = pathspec.GitIgnoreSpec.from_lines(rules)

    def kept(path: Path) -> bool:
        inside = path.rglob("*") if path.is_dir() and not path.is_symlink() else ()
        return not ignored.match_file(path.relative_to(context)) or any(map(kept, inside))

    return kept


def _matches(context: Path, step: Copy) -> list[Path]:
    context, found = context.resolve(), []
    for source in step.sources:
        pattern = posixpath.normpath("/" + source.lstrip("/"))[1:]
        paths = sorted(filter(_kept(context), context.glob(pattern))) if pattern else [context]
        if not paths and not set("*?[") & set(pattern):
            raise ValueError(f"its Dockerfile copies {source}, which is not beside it")
        if not all(path.resolve().is_relative_to(context) for path in paths):
            raise ValueError(f"its Dockerfile copies {source}, which links to a place outside its folder")
        found += paths
    return found


async def layers_for(recipe: Recipe, options: dict[str, Any], build_env: Mapping[str, str]) -> list[Path]:
    """Return the layers, building what the cache lacks. `options` are for the machine that builds."""
    bases = {image: await _base(root) for image, root in recipe.roots.items()}
    base = bases[recipe.dockerfile.image]
    if not recipe.dockerfile.steps:
        return [base]

    async def build(layer: Path) -> None:
        roomy: dict[str, Any] = options | {"disk_mb": _BUILD_MB, "memory_mb": _BUILD_MB}
        async with Machine(layers=[base], **roomy) as machine:
            for step in recipe.dockerfile.steps:
                if isinstance(step, MakeFolder):
                    _require(
                        await machine.run_python(f"import os; os.makedirs({step.path!r}, exist_ok=True)"),
                        "WORKDIR",
                    )
                elif isinstance(step, Copy):
                    await _copy(machine, step, recipe.context, bases)
                else:
                    result = await machine.run(step.argv, cwd=step.workdir, env={**build_env, **step.env})
                    offline = "" if options["network"] else " (with no network)"
                    _require(result, f"RUN {shlex.join(step.argv[2:] or step.argv)[:200]}{offline}")
                    await machine.end_processes()
            await machine.save(layer)

    content = await in_thread(content_hash, recipe.context)
    key = (content, recipe.dockerfile, bases, options["network"], options["readable"], sorted(build_env))
    return [base, await _cached("image", key, build)]


def _require(result: Any, step: str) -> None:
    if not result.ok:
        raise BuildError(f"The Dockerfile's {step} failed: {result.text[-1200:]}")


async def _copy(machine: Machine, step: Copy, context: Path, bases: Mapping[str, Path]) -> None:
    into_folder = (await machine.run_python(f"import os; assert os.path.isdir({step.target!r})")).ok
    with tempfile.TemporaryDirectory() as staging:
        if step.image is None:
            paths, keep = _matches(context, step), _kept(context.resolve())
        else:
            paths, keep = (
                [
                    Path(staging, str(n), posixpath.basename(s.rstrip("/")))
                    for n, s in enumerate(step.sources)
                ],
                None,
            )
            async with Machine(layers=[bases[step.image]]) as donor:
                for source, path in zip(step.sources, paths, strict=True):
                    await donor.copy_out(source, path)
        for path in paths:
            named = not path.is_dir() and (into_folder or step.target.endswith("/") or len(paths) > 1)
            target = posixpath.join(step.target, path.name) if named else step.target
            await machine.copy_in(path, target, keep=keep)
            if step.mode is not None:
                inside = [p for p in path.rglob("*") if not p.is_symlink() and (keep is None or keep(p))]
                names = (
                    [posixpath.join(target, p.relative_to(path)) for p in inside]
                    if path.is_dir()
                    else [target]
                )
                _require(
                    await machine.run_python(f"import os\nfor n in {names!r}: os.chmod(n, {step.mode})"),
                    "COPY",
                )


async def _base(root: str) -> Path:
    if root == HOST:
        return await in_thread(Machine.host_layer)

    def fill(archive: IO[bytes]) -> None:
        with tarfile.open(fileobj=archive, mode="w") as writer:
            if os.path.isdir(root):
                return writer.add(os.path.realpath(root), ".")
            with tarfile.open(root) as reader:
                for member in reader:
                    if member.name in ("oci-layout", "repositories"):
                        raise BuildError(
                            f"{root} is a saved image. Make a root file system with `docker export`."
                        )
                    writer.addfile(member, reader.extractfile(member) if member.isreg() else None)
        return None

    async def unpack(layer: Path) -> None:
        # Unpacking in an empty machine keeps the archive's links and paths away from the host.
        async with Machine(disk_mb=_BUILD_MB, memory_mb=_BUILD_MB) as machine:
            with tempfile.TemporaryFile() as archive:
                await in_thread(fill, archive)
                await machine.unpack(archive, "/")
            _require(await machine.run_python(_ADAPT), "FROM")
            await machine.save(layer)

    return await _cached("base", await in_thread(_stamp, root), unpack)


@functools.cache
def _stamp(root: str) -> str:
    """What changes when a root file system does. It is taken once, so a run keeps the base that it began with."""
    digest = hashlib.sha256()
    for path in [root, *sorted(os.path.join(top, name) for top, a, b in os.walk(root) for name in a + b)]:
        facts = os.stat(path, follow_symlinks=path == root)
        digest.update(repr((path, facts.st_size, facts.st_mtime_ns, facts.st_mode)).encode())
    return digest.hexdigest()


async def _cached(kind: str, key: object, make: Callable[[Path], Awaitable[None]]) -> Path:
    (folder := benchmax.cache_dir("harbor") / "layers").mkdir(exist_ok=True)
    layer = folder / f"{kind}-{hashlib.sha256(repr((key, os.geteuid())).encode()).hexdigest()[:24]}"
    if not layer.is_dir():
        async with _locked(layer.with_suffix(".lock")):
            if not layer.is_dir():
                with replacing(layer, locked=True) as draft:
                    await make(draft)
    return layer


@contextlib.asynccontextmanager
async def _locked(path: Path) -> AsyncIterator[None]:
    lock = filelock.FileLock(path, thread_local=False)
    while not lock.is_locked:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            await asyncio.sleep(0.05)
    try:
        yield
    finally:
        lock.release()


async def why_no_machines() -> str | None:
    """Say why the local provider cannot work on this host, if it cannot."""
    try:
        async with Machine(layers=[await _base(HOST)] if sys.platform == "linux" else []) as machine:
            result = await machine.run(["bash", "-c", "echo > /tmp/trial"])
    except SandboxError as error:
        return f"it needs Linux 5.11 or later with user namespaces ({error})"
    return None if result.ok else f"bash does not run in it ({result.text})"
