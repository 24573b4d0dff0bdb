"""Fail unless imports point one way, use only public names, and are declared.

Environments use plugins, plugins use the core, and the core knows none of them. Inside the core, the layers
keep their order. No package's modules form a cycle, even through an import inside a function.
"""

import ast
import graphlib
import importlib.util
import re
import sys
import tomllib
from pathlib import Path

CORE_FACES = ("benchmax", "benchmax.classic", "benchmax.cli", "benchmax.testing", "benchmax.utils")
# The published benchmax's import paths, which have no files of their own.
PUBLISHED = tuple(f"benchmax.{name}" for name in ("auth", "envs", "platform", "rewards", "rubrics"))
# The core's folders and loose files. Each may import only those on earlier lines.
CORE_LAYERS = (
    ("_version", "_old_names"),
    ("_plumbing",),
    ("_kernel",),
    ("_answers",),
    ("_data", "_models"),
    ("_loading",),
    ("_builtin",),
    ("_runs", "_bundles"),
    ("testing", "classic", "utils"),
    ("_published",),
    ("_wiring",),
    ("__init__",),
    ("cli",),
    ("__main__",),
)


def packages(root):
    """Map each import name to its layer and its folder."""
    found = {"benchmax": (0, root / "core/benchmax")}
    for layer, pattern in ((1, "plugins/*/*/py.typed"), (2, "benchmax-*/*/py.typed")):
        found |= {marker.parent.name: (layer, marker.parent) for marker in root.glob(pattern)}
    return found


def public_names(module, known):
    top, *rest = module.split(".")
    base = known[top][1].joinpath(*rest)
    path = base / "__init__.py" if base.is_dir() else base.with_suffix(".py")
    for node in ast.parse(path.read_text()).body if path.exists() else ():
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            return {*ast.literal_eval(node.value), *(face.partition(".")[2] for face in CORE_FACES)}
    return set()


def uses(path, known):
    """Yield the line, module and name of each use of one of our packages."""
    tree = ast.parse(path.read_text())
    imported = {alias.name for node in ast.walk(tree) if isinstance(node, ast.Import) for alias in node.names}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            found = [(alias.name, None) for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and not node.level:
            found = [(node.module, alias.name) for alias in node.names]
        elif (
            isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in imported
        ):
            found = [] if node.attr.startswith("__") else [(node.value.id, node.attr)]
        else:
            continue
        yield from (
            (node.lineno, module, name) for module, name in found if module.partition(".")[0] in known
        )


def faults(root):
    known = packages(root)
    graph = {name: set() for name in known}
    for own, (layer, folder) in known.items():
        project = tomllib.loads(
            (root / "pyproject.toml" if layer == 0 else folder.parent / "pyproject.toml").read_text()
        )["project"]
        requirements = [
            *project["dependencies"],
            *(r for rs in project.get("optional-dependencies", {}).values() for r in rs),
        ]
        declared = {
            re.match(r"[\w-]+", text)[0].removesuffix("-core").replace("-", "_") for text in requirements
        }
        for path in sorted(folder.rglob("*.py")):
            for line, module, name in uses(path, known):
                top, where = module.partition(".")[0], f"{path.relative_to(root)}:{line}"
                if top == own:
                    continue
                graph[own].add(top)
                if known[top][0] > layer:
                    yield f"{where}: {own} must not import {top}"
                elif top not in declared:
                    yield f"{where}: {top} is not among the dependencies"
                elif module.startswith(PUBLISHED):
                    continue
                elif "._" in module or (name and name not in public_names(module, known)):
                    yield f"{where}: {module}{f'.{name}' if name else ''} is not public"
        yield from inner_faults(own, folder)
    yield from cycles(graph)


def cycles(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield f"imports form a cycle: {' -> '.join(error.args[1])}"


def own_imports(module, path, modules):
    """Yield each of `modules` that a file imports, and whether only a type checker does."""
    tree, package = ast.parse(path.read_text()), module.rpartition(".")[0]
    guards = [n for n in ast.walk(tree) if isinstance(n, ast.If) and "TYPE_CHECKING" in ast.unparse(n.test)]
    for_types = {node for guard in guards for node in guard.body}
    for node in ast.walk(tree):
        for alias in node.names if isinstance(node, ast.Import | ast.ImportFrom) else ():
            names = [alias.name]
            if isinstance(node, ast.ImportFrom):
                source = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                names = [f"{source}.{alias.name}", source]
            found = [each for name in names for each in (name, f"{name}.__init__") if each in modules]
            yield from ((each, node in for_types) for each in found[:1])


def inner_faults(package, folder):
    modules = {
        ".".join((package, *p.relative_to(folder).with_suffix("").parts)): p for p in folder.rglob("*.py")
    }
    imports = {module: set(own_imports(module, path, modules)) for module, path in sorted(modules.items())}
    yield from cycles(
        {module: {m for m, for_types in found if not for_types} for module, found in imports.items()}
    )
    ranks = {part: rank for rank, layer in enumerate(CORE_LAYERS) for part in layer}
    for module, found in imports.items() if package == "benchmax" else ():
        if (own := module.split(".")[1]) not in ranks:
            yield f"{module} is in no layer. Put it in a layer's folder"
            continue
        for target, _ in sorted(found):
            if (other := target.split(".")[1]) != own and ranks.get(other, -1) >= ranks[own]:
                yield f"{module} must not import {target}: {other} is not a layer beneath {own}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path(sys.argv[1] if sys.argv[1:] else ".").resolve())) or 0)
