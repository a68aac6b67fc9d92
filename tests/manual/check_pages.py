"""Checks that no code in the manual escapes the tests, and that its links and names exist.

usage: check_pages.py TEST...
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from pages import OTHER_LANGUAGES, SUFFIXES, Page, read_manual, read_page

NAME = re.compile(r"\b(?:ad|AD)_\w+")


def code_faults(page: Page, tests: list[str]) -> Iterator[str]:
    declarations = {"h"} if page.path.name == "reference.md" else set()
    labels = set()
    for block in page.blocks:
        if block.language not in SUFFIXES:
            if block.language not in OTHER_LANGUAGES | declarations:
                known = ", ".join(sorted({*SUFFIXES, *OTHER_LANGUAGES}))
                yield f"{block.place}: give this block a language: one of {known}"
            continue
        if not block.is_program and not re.fullmatch(r"[a-z-]+", block.name):
            yield f"{block.place}: name this snippet, as in ```{block.language} my-name"
        if block.label in labels:
            yield f"{block.place}: another snippet is named {block.label}"
        labels.add(block.label)
        if block.test not in tests:
            yield f"{block.place}: not run; add {block.test} to tests/manual/meson.build"
    for number, line in page.prose:
        if re.fullmatch(r" {4}[^`]*\b(ad_\w+\(|adtape::)[^`]*;[^`]*", line):
            yield f"{page.path}:{number}: put this code in a fenced block"


def anchors(path: Path) -> set[str]:
    """As GitHub makes them from the headings."""
    found: set[str] = set()
    for _, line in read_page(path).prose:
        if heading := re.fullmatch(r"#+ (.*)", line):
            anchor = base = re.sub(r"[^\w -]", "", heading[1].lower()).replace(" ", "-")
            repeats = 0
            while anchor in found:
                repeats += 1
                anchor = f"{base}-{repeats}"
            found.add(anchor)
    return found


def link_faults(page: Page) -> Iterator[str]:
    for number, line in page.prose:
        for link in re.findall(r"\]\(([^):]+)\)", re.sub(r"`[^`]*`", "", line)):
            file, _, anchor = link.partition("#")
            target = page.path.parent / file if file else page.path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                yield f"{page.path}:{number}: {link} leads nowhere"


def declared(*folders: str) -> set[str]:
    headers = [path for folder in folders for path in Path(folder).rglob("*.h*")]
    code = "".join(path.read_text(encoding="utf-8") for path in headers)
    return set(NAME.findall(re.sub(r"/\*.*?\*/", "", code, flags=re.DOTALL)))


def name_faults(page: Page, names: set[str]) -> Iterator[str]:
    """A name that ends in an underscore may be a prefix, as in "the ad_mpi_ calls"."""
    for number, line in page.prose:
        for name in set(NAME.findall(line)) - names:
            if not (name.endswith("_") and any(known.startswith(name) for known in names)):
                yield f"{page.path}:{number}: no header has {name}"


def main() -> int:
    public, internal = declared("include"), declared("include", "src")
    faults: list[str] = []
    for page in read_manual():
        faults += code_faults(page, sys.argv[1:])
        faults += link_faults(page)
        is_about_internals = page.path.stem in ("architecture", "contributing", "glossary")
        faults += name_faults(page, internal if is_about_internals else public)
    print(*faults, sep="\n", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
