"""Runs one test's program, and checks what it printed against the manual.

usage: run_snippets.py TEST [COMMAND...]

Every function of the test's snippets must be called, and their statements must run to the end.
Output must be as the page shows it, where "..." stands for the rest of a line. No call into the
library may fail, unless the page shows its message. With no command the test is skipped.
"""

import re
import subprocess
import sys
from collections.abc import Iterator

from pages import Block, read_manual, snippets

SKIPPED = 77  # as Meson reads it


def output_faults(block: Block, printed: str) -> Iterator[str]:
    if block.output is not None:
        pattern = ".*".join(map(re.escape, block.output.split("...")))
        if not re.fullmatch(pattern, printed.rstrip("\n")):
            yield f"{block.place}: the page shows\n{block.output}\nbut it printed\n{printed}"


def fragment_faults(block: Block, printed: str) -> Iterator[str]:
    for line in (block.line + i for i in block.functions):
        if f"@call {block.label} {line}\n" not in printed:
            yield f"{block.path}:{line}: this function was not run"
    if not block.lines[block.first_statement :]:
        return
    label = re.escape(block.label)
    runs = re.findall(rf"@begin {label}\n(.*?)@end {label} ([^\n]*)", printed, re.DOTALL)
    if not runs:
        yield f"{block.place}: this snippet was not run"
    for between, error in runs:
        own = re.sub(r"@call .*\n", "", between)
        yield from output_faults(block, own)
        if error and (block.output is None or error not in own):
            yield f"{block.place}: a call failed: {error}"


def main() -> int:
    test, *command = sys.argv[1:]
    blocks = [block for block in snippets(read_manual()) if block.test == test]
    if not blocks:
        sys.exit(f"the manual has no snippets for {test}")
    if not command:
        print(f"skipped: this build lacks what {test} needs")
        return SKIPPED
    run = subprocess.run(command, stdout=subprocess.PIPE, encoding="utf-8", check=False)
    print(re.sub(r"@call .*\n", "", run.stdout), end="")
    if run.returncode == SKIPPED:
        return SKIPPED
    faults = [f"{test} ended with status {run.returncode}"] if run.returncode else []
    for block in blocks:
        faults += (output_faults if block.is_program else fragment_faults)(block, run.stdout)
    print(*faults, sep="\n", file=sys.stderr)
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
