#!/usr/bin/env python3
"""Writes reference.md from the public headers, or with --check tells whether it is up to date."""

import argparse
import difflib
import re
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

PAGE = Path(__file__).resolve().with_name("reference.md")
INCLUDE = PAGE.parents[1] / "include"

# Every C header in include/adtape, in the order of the page.
HEADERS = {
    "Recording": "status real tape ops fused branch rules inspect",
    "Loops, branches and tables": "control table interpolate",
    "Programs and batches": "program batch model random summary progress",
    "Derivative programs": "derive sparse workspace export",
    "Views": "view loop array linalg kernel checkpoint adopt foreign",
    "Forward mode": "tangent",
    "MPI": "mpi",
}

INTRODUCTION = """\
# Reference

`<adtape.h>` includes every C header below but `<adtape/mpi.h>`. Names and fields that end in an
underscore, and all in `adtape/detail/`, are private. `docs/reference.py` writes this page from the
headers, so make changes there.
"""

ADAPTERS = """\
## C++ and Kokkos

[C++](cpp.md) and [Kokkos](kokkos.md) list what these headers offer. Include the first three, and
read the others for the declarations.

| Header | Holds |
|---|---|
"""

# As clang-format leaves them, a declaration, a directive or a comment starts in the first column,
# and goes on in lines that are indented or start with a brace.
ITEM = re.compile(r"^\S.*(?:\n+[ {}].*)*", re.MULTILINE)
COMMENT = re.compile(r"/\*.*?\*/", re.DOTALL)
NOISE = re.compile(r"#(?!define \w+[ (])|/\* (clang-format|NOLINT)")
PRIVATE_NAME = re.compile(r"\b[A-Za-z]\w*_\b")
NAME_PATTERNS = [
    r"\A#define (\w+)",
    r"\Atypedef [^{]*?\(\*(\w+)\)",
    r"\Atypedef .*\b(\w+);",
    r"\Aenum (\w+)",
    r"(\w+) *[(;]",
]


@dataclass
class Entry:
    """A comment, and the declarations under it by name."""

    comment: str = ""
    declarations: dict[str, str] = field(default_factory=dict)


def name_of(declaration: str) -> str:
    code = re.sub(r"__attribute__\(\(.*?\)\)", "", COMMENT.sub("", declaration))
    for pattern in NAME_PATTERNS:
        if match := re.search(pattern, code, re.DOTALL):
            return match[1]
    sys.exit(f"reference.py finds no name in:\n{declaration}")


def read_entries(source: str) -> list[Entry]:
    """The header as C sees it. Of two declarations of one name, the first stands."""
    source = re.sub(r"(?s)#ifdef __cplusplus\n.*?#(else|endif)\n", "", source)
    entries = [Entry()]
    seen: set[str] = set()
    for item in ITEM.finditer(source):
        text = item[0]
        is_comment = text.startswith("/*") and not NOISE.match(text)
        if source.endswith("\n\n", 0, item.start()) or (is_comment and entries[-1].declarations):
            entries.append(Entry())
        if is_comment:
            entries[-1].comment = entries[-1].comment or text
        elif not NOISE.match(text) and (name := name_of(text)) not in seen:
            seen.add(name)
            entries[-1].declarations[name] = text
    return entries


def public_form(declaration: str) -> str:
    """Leaves out the linkage, private fields, and a macro's body if that is private."""
    if declaration.startswith("#define") and PRIVATE_NAME.search(declaration):
        return re.sub(r"(?s)(#define \w+(\(.*?\))?).*", r"\1 /* ... */", declaration)
    if declaration.startswith("AD_API_ "):
        declaration = declaration.removeprefix("AD_API_ ").removeprefix("AD_MUST_USE_ ")
        return declaration.replace("\n" + " " * 12, "\n" + " " * 4)
    return re.sub(r"(?m)(^ +[\w *]+_;.*\n)+", "    /* private */\n", declaration)


def paragraphs(comment: str) -> list[str]:
    text = re.sub(r"(?m)^(/\*| \*(?!/)) ?", "", comment).removesuffix("*/")
    return [part.rstrip() for part in text.split("\n\n") if part.strip()]


def link(header: str) -> str:
    return f"[`{header}`](#{re.sub(r'[/.]', '', header)})"


def mark_up(text: str) -> str:
    """Turns our names into code and our files into links, and escapes the rest."""

    def replace(match: re.Match[str]) -> str:
        if match["header"]:
            return link(match["header"])
        if match["page"]:
            return f"[{match['page']}]({match['page']})"
        if match["name"]:
            return f"`{match['name']}`"
        return match["code"] or "\\" + match[0]

    return re.sub(
        r"(?P<code>`.*?`)|<?(?P<header>adtape/\w+\.h)\b>?|docs/(?P<page>[\w-]+\.md)"
        r"|(?P<name>(?<=: )\(?(ad|AD)_\w+[()].*[)}](?=\.$)"  # an example that ends the text
        r"|<[\w.]+>|\b\w+::\w+|\b(ad|AD|MPI)_\w+(\([^()]*\))?)|[*|]|<(?=\w)",
        replace,
        " ".join(text.split()),
    )


def fill(text: str) -> str:
    """Wraps a paragraph so that no line starts as a list or a quotation would."""
    glued = re.sub(r" (?=[-+>=]|\d+\. )", "\0", mark_up(text))
    lines = textwrap.fill(glued, 100, break_long_words=False, break_on_hyphens=False)
    return lines.replace("\0", " ")


def prose(comment: str) -> list[str]:
    """An indented paragraph is a table, and keeps its layout."""
    return [
        f"```text\n{textwrap.dedent(part)}\n```" if part.startswith(" ") else fill(part)
        for part in paragraphs(comment)
    ]


def conversions(source: str) -> list[str]:
    """Says what the macros that shadow functions are for, since the page leaves them out."""
    functions = set(re.findall(r"AD_API_ [^(;]*\b(\w+)\(", source))
    names = [n for n in re.findall(r"#define (\w+)\(.*AD_REAL\(", source) if n in functions]
    if not names:
        return []
    which = "every function here" if set(names) == functions else ", ".join(names)
    return [fill(f"Any C number may stand for an ad_real operand of {which}.")]


def section(header: str) -> list[str]:
    source = (INCLUDE / header).read_text()
    opening, *entries = read_entries(source)
    blocks = [f"## {header}", *prose(opening.comment), *conversions(source)]
    for entry in entries:
        names = [name for name in entry.declarations if not name.endswith("_")]
        if names:
            code = "\n".join(public_form(entry.declarations[name]) for name in names)
            title = f"`{names[0]}`" + (f" to `{names[-1]}`" if len(names) > 2 else "")
            title += f", `{names[1]}`" if len(names) == 2 else ""
            blocks += [f"### {title}", f"```h\n{code}\n```"]
        if names or not entry.declarations:
            blocks += prose(entry.comment)
    return blocks


def summary(header: Path) -> str:
    """The first sentence of the opening comment."""
    opening = paragraphs(read_opening(header))[0]
    return mark_up(re.split(r"\.(?:\s|$)", opening)[0])


def read_opening(header: Path) -> str:
    return header.read_text().partition("*/")[0]


def adapters() -> str:
    headers = sorted(INCLUDE.rglob("*.hpp"), key=lambda path: (len(path.parts), path))
    return ADAPTERS + "\n".join(
        f"| [`{path.relative_to(INCLUDE)}`](../{path.relative_to(INCLUDE.parent)}) "
        f"| {summary(path)} |"
        for path in headers
        if "Nothing here is for users" not in " ".join(paragraphs(read_opening(path)))
    )


def page() -> str:
    listed = {f"adtape/{name}.h": topic for topic in HEADERS for name in HEADERS[topic].split()}
    present = {f"adtape/{path.name}" for path in INCLUDE.glob("adtape/*.h")}
    if differing := present ^ listed.keys():
        sys.exit(f"add to HEADERS in reference.py, or remove: {', '.join(sorted(differing))}")

    contents = ["| Topic | Header | Holds |", "|---|---|---|"]
    for header, topic in listed.items():
        is_first = header == f"adtape/{HEADERS[topic].split()[0]}.h"
        contents += [f"| {topic * is_first} | {link(header)} | {summary(INCLUDE / header)} |"]
    contents += ["| Adapters | [C++ and Kokkos](#c-and-kokkos) | Operators, Eigen and Views |"]
    sections = [block for header in listed for block in section(header)]
    return "\n\n".join([INTRODUCTION.rstrip(), "\n".join(contents), *sections, adapters()]) + "\n"


def missing_functions(text: str) -> set[str]:
    """Shares nothing with the parser above, so that it notices what that one loses."""
    call = re.compile(r"\b(ad_\w*[^\W_])\(")
    declared = "".join(COMMENT.sub("", path.read_text()) for path in INCLUDE.rglob("*.h"))
    shown = COMMENT.sub("", "".join(re.findall(r"(?s)```h\n(.*?)```", text)))
    return set(call.findall(declared)) - set(call.findall(shown))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; fail if stale")
    check = parser.parse_args().check
    text = page()
    if missing := missing_functions(text):
        sys.exit(f"the reference leaves out {', '.join(sorted(missing))}")
    if not check:
        PAGE.write_text(text)
    elif (old := PAGE.read_text()) != text:
        lines = old.splitlines(), text.splitlines()
        print(*difflib.unified_diff(*lines, PAGE.name, "the headers", lineterm=""), sep="\n")
        sys.exit("docs/reference.md is stale; run docs/reference.py")


if __name__ == "__main__":
    main()
