"""Writes the manual's snippets as files to compile.

usage: extract.py ROOT FOLDER

A program becomes PAGE-NAME.c or .cpp, unchanged. A fragment's definitions become
snippets/PAGE-NAME.h, and its statements snippets/PAGE-NAME.inc, with the marks of marks.h added.
"""

import os
import shutil
import sys
from pathlib import Path

from pages import Block, read_manual, snippets


def located(block: Block, start: int, lines: list[str]) -> str:
    """Makes a compiler's messages point into the Markdown."""
    return "\n".join([f'#line {block.line + 1 + start} "{block.path}"', *lines, ""])


def write_fragment(block: Block, folder: Path) -> None:
    lines, start = list(block.lines), block.first_statement
    for i in block.functions:
        lines[i] += f' mark_call("{block.label}", {block.line + i});'
    if lines[:start]:
        (folder / f"{block.label}.h").write_text(located(block, 0, lines[:start]), "utf-8")
    if lines[start:]:
        text = located(block, start, lines[start:])
        marked = f'mark_begin("{block.label}");\n{text}mark_end("{block.label}");\n'
        (folder / f"{block.label}.inc").write_text(marked, "utf-8")


def main() -> None:
    folder = Path(sys.argv[2]).resolve()
    os.chdir(sys.argv[1])
    fragments = folder / "snippets"
    shutil.rmtree(fragments, ignore_errors=True)
    fragments.mkdir()
    pages = read_manual()
    for block in snippets(pages):
        if block.is_program:
            (folder / block.test).write_text(located(block, 0, block.lines), "utf-8")
        else:
            write_fragment(block, fragments)

    # The build cannot know the fragments' names, so this header stands for them all.
    (folder / "extracted.h").write_text("/* Rewritten whenever the snippets are. */\n")
    sources = [Path("docs"), *(page.path for page in pages)]
    paths = " ".join(str(path.resolve()).replace(" ", "\\ ") for path in sources)
    (folder / "extracted.d").write_text(f"{sys.argv[2]}/extracted.h: {paths}\n")


if __name__ == "__main__":
    main()
