"""Keeps api.txt, the list of all that a program's source may rely on, true to the headers.

clang's syntax tree gives the names and the types. A generated program prints the numbers.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
INCLUDES = "#include <adtape.h>\n#include <adtape/mpi.h>\n"
PREAMBLE = """\
# The public names of libadtape and libadtape-mpi, with their types. `./dev api` adds to this list.
# Programs rely on each line, so none may go or change without an upgrade step in the changelog.
"""

Node = dict[str, Any]


def output_of(*command: str, source: str = "") -> str:
    return subprocess.run(
        command, input=source, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def line(text: str, *numbers: str) -> str:
    """A C statement that prints the text, with the value of an expression for each %jd."""
    arguments = [json.dumps(text + "\n"), *(f"(intmax_t)({number})" for number in numbers)]
    return f"printf({', '.join(arguments)});"


def type_of(node: Node) -> str:
    return str(node["type"]["qualType"]).replace("_Bool", "bool")


def is_public(name: str) -> bool:
    return name.lower().startswith("ad_") and not name.endswith("_")


def fields(record: Node) -> Iterator[Node]:
    """In order, with those of anonymous members."""
    for member in record["inner"]:
        if member["kind"] == "RecordDecl" and "name" not in member:
            yield from fields(member)
        elif member["kind"] == "FieldDecl" and not member.get("name", "_").endswith("_"):
            yield member


def declaration(node: Node) -> Iterator[str]:
    kind, name = node["kind"], node.get("name", "")
    if kind == "EnumDecl":
        for member in filter(is_public, (member.get("name", "") for member in node["inner"])):
            yield line(f"enum {name}.{member}: %jd" if name else f"enum {member}: %jd", member)
    elif not is_public(name):
        return
    elif kind == "FunctionDecl":
        linkage = "inline" if node.get("storageClass") == "static" else "function"
        yield line(f"{linkage} {name}: {type_of(node)}")
    elif kind == "TypedefDecl":
        yield line(f"typedef {name}: {type_of(node)}")
    elif kind == "RecordDecl" and node.get("completeDefinition"):
        # An initialiser without names relies on the order of the fields.
        for position, field in enumerate(fields(node)):
            yield line(f"struct {name}.{field['name']}: field {position}, {type_of(field)}")


def macros(definitions: str) -> Iterator[str]:
    """Each public macro, with its value if that is a number."""
    for name, rest in re.findall(r"^#define (\w+)(.*)$", definitions, re.MULTILINE):
        if is_public(name):
            is_number = re.match(r" [^{].*\b\d| \d", rest) and "VERSION" not in name
            yield line(f"macro {name}: %jd", name) if is_number else line(f"macro {name}")


def describe(include: Path) -> set[str]:
    mpi = output_of("pkg-config", "--cflags", "ompi-c").split()
    clang = ("clang", "-std=c11", f"-I{include}", *mpi, "-x", "c", "-")
    tree = output_of(*clang, "-fsyntax-only", "-Xclang", "-ast-dump=json", source=INCLUDES)
    statements = [text for node in json.loads(tree)["inner"] for text in declaration(node)]
    statements += macros(output_of(*clang, "-E", "-dM", source=INCLUDES))
    source = f"{INCLUDES}#include <stdio.h>\nint main(void) {{ {' '.join(statements)} }}"
    with tempfile.TemporaryDirectory() as folder:
        output_of(*clang, "-o", f"{folder}/describe", source=source)
        return set(output_of(f"{folder}/describe").splitlines())


def place(entry: str) -> tuple[str, int, str]:
    """Sorts by name, but fields by position and enumerators by value."""
    member = re.match(r"(\w+ \w+)[.]\w+: (?:field )?(-?\d+)", entry)
    return (member[1], int(member[2]), entry) if member else (entry.split(":")[0], -(2**63), entry)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev api", description=__doc__)
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--check", action="store_true", help="fail if the list lacks a line")
    mode.add_argument("--replace", action="store_true", help="drop lines too: it breaks programs")
    parser.add_argument("--include", type=Path, default=HERE.parents[1] / "include")
    options = parser.parse_args()

    path = HERE / "api.txt"
    listed = {entry for entry in path.read_text().splitlines() if not entry.startswith("#")}
    found = describe(options.include)
    for entry in sorted(listed ^ found, key=place):
        print("-" if entry in listed else "+", entry)
    if listed - found and not options.replace:
        sys.exit("api: programs rely on the lines marked -. Restore them, and add a new name.")
    if not options.check:
        path.write_text(PREAMBLE + "".join(f"{entry}\n" for entry in sorted(found, key=place)))
    elif found - listed:
        sys.exit("api: the lines marked + are new. Run `./dev api`, and commit the list.")
    print(f"api: the headers match all {len(found)} lines of tests/install/api.txt")


if __name__ == "__main__":
    main()
