"""Checks every #include against the table of layers in docs/architecture.md, and that no
two headers can be included by the same name.

usage: layers.py ROOT
"""

import os
import re
import sys
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path

TABLE = "docs/architecture.md"
CHECKED = ("include", "src", "gpu", "examples", "benchmarks")
SEARCHED = ("include", "src", ".", "benchmarks", "tests")
HEADERS = (".h", ".hpp", ".cuh", ".def")
SUFFIXES = (".c", ".cpp", ".cu", *HEADERS)
PUBLIC, DETAIL = "include", "include/adtape/detail/"


def read_table(root: Path) -> dict[str, set[str]]:
    """What each folder may use. A row can name only those above it, so there is no cycle."""
    layers: dict[str, set[str]] = {}
    section = (root / TABLE).read_text().split("## Layers\n")[1].split("\n## ")[0]
    for folders, named in re.findall(r"^\| (`.*?) \|.*\|(.*)\|$", section, re.MULTILINE):
        allowed = {PUBLIC}
        for name in re.findall(r"`(.*?)`", named):
            if name.endswith(".h"):
                allowed.add(("include/" if name.startswith("adtape/") else "src/") + name)
            elif above := layers.get(name) or layers.get("src/" + name):
                allowed |= above
            else:
                sys.exit(f"{TABLE}: the row of {folders} names `{name}`, which is not above it")
        for folder in re.findall(r"`(.*?)`", folders):
            if not (root / folder).is_dir():
                sys.exit(f"{TABLE}: there is no folder {folder}")
            layers[folder] = allowed | {folder}
    return layers


def layer_of(path: str, layers: dict[str, set[str]]) -> str | None:
    """The innermost folder around the file that has a row."""
    return next((str(folder) for folder in Path(path).parents if str(folder) in layers), None)


def uses(root: Path, file: Path) -> Iterator[tuple[int, str]]:
    """The project's files that a source includes, or that a build file compiles or embeds."""
    is_build = file.name == "meson.build"
    pattern = r"'([^']*)'" if is_build else r'^\s*#\s*include\s*["<]([^">]*)'
    folders = [file.parent] + [root / folder for folder in SEARCHED]
    for number, line in enumerate(file.read_text().splitlines(), 1):
        for name in re.findall(pattern, line):
            found = [folder / name for folder in folders if (folder / name).is_file()]
            if found and name.endswith(SUFFIXES):
                yield number, os.path.relpath(found[0], root)


def clashes(root: Path) -> Iterator[str]:
    """Headers with one name on the include path, as src/batch/x.h and benchmarks/batch/x.h have.

    Tests search all those folders, and the compiler would silently take the first.
    """
    # The repository's root also holds builds, so it is sorted last, and is never walked.
    for folder, other in combinations(sorted(SEARCHED, reverse=True), 2):
        for file in sorted((root / folder).rglob("*")):
            name = file.relative_to(root / folder)
            if file.suffix in HEADERS and (root / other / name).is_file():
                yield f"{folder}/{name}: {Path(other, name)} is also included as {name}; rename one"


def violations(root: Path) -> Iterator[str]:
    layers = read_table(root)
    yield from clashes(root)
    for file in sorted(file for top in CHECKED for file in (root / top).rglob("*")):
        path = os.path.relpath(file, root)
        if path == "src/meson.build" or not path.endswith((*SUFFIXES, "/meson.build")):
            continue
        layer = layer_of(path, layers)
        if layer is None:
            yield f"{path}: the table in {TABLE} has no row for its folder"
            continue
        for number, used in uses(root, file):
            is_private = used.startswith(DETAIL) and layer != PUBLIC
            in_open_folder = not is_private and layer_of(used, layers) in layers[layer]
            if not in_open_folder and used not in layers[layer]:
                yield f"{path}:{number}: {layer} may not use {used}; see {TABLE}"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]))) or None)
