"""Reads the manual's Markdown: its prose, and the snippets that must run.

A snippet is a fenced block of C, C++ or CUDA. One with `main` is a program. Any other is a
fragment, and has a name after its language, as in ```c record. Its definitions reach to the end of
its last function, and the rest are its statements. A ```text block that comes next, in the same
section, is its output.
"""

import re
from dataclasses import dataclass, field
from pathlib import Path

SUFFIXES = {"c": "c", "cpp": "cpp", "cuda": "cu"}
OTHER_LANGUAGES = {"cmake", "ini", "meson", "sh", "text"}
FENCE = re.compile(r"[\s>]*(`{3,}|~{3,})([^`]*)")


@dataclass
class Block:
    path: Path
    line: int  # of the opening fence
    language: str
    name: str
    lines: list[str] = field(default_factory=list)
    output: str | None = None

    @property
    def place(self) -> str:
        return f"{self.path}:{self.line}"

    @property
    def is_program(self) -> bool:
        return any(line.startswith("int main(") for line in self.lines)

    @property
    def page(self) -> str:
        folder = self.path.parent.name
        return self.path.stem if folder in ("", "docs") else f"{folder}-{self.path.stem}"

    @property
    def label(self) -> str:
        return f"{self.page}-{self.name or 'main'}"

    @property
    def test(self) -> str:
        """A program has a test to itself; a page's fragments in one language share one."""
        return f"{self.label if self.is_program else self.page}.{SUFFIXES[self.language]}"

    @property
    def functions(self) -> list[int]:
        """The lines that open the bodies of its host functions."""
        opened = [i for i, line in enumerate(self.lines) if line == "{"]
        return [i for i in opened if "__global__" not in self.lines[i - 1]]

    @property
    def first_statement(self) -> int:
        return self.lines.index("}", self.functions[-1]) + 1 if self.functions else 0


@dataclass
class Page:
    path: Path
    prose: list[tuple[int, str]] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)


def read_page(path: Path) -> Page:
    page = Page(path)
    fence = ""
    previous: Block | None = None
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        match = FENCE.fullmatch(line)
        if not fence and match:
            fence = match[1]
            language, _, name = match[2].strip().partition(" ")
            page.blocks.append(Block(path, number, language, name))
        elif not fence:
            page.prose.append((number, line))
            if line.startswith("#"):
                previous = None
        elif match and match[1].startswith(fence):
            fence = ""
            block = page.blocks[-1]
            if previous and block.language == "text":
                previous.output = "\n".join(block.lines)
            previous = block
        else:
            page.blocks[-1].lines.append(line)
    return page


def read_manual() -> list[Page]:
    """The pages under the current folder."""
    patterns = ["*.md", "docs/*.md", "benchmarks/*.md"]
    return [read_page(path) for pattern in patterns for path in sorted(Path().glob(pattern))]


def snippets(pages: list[Page]) -> list[Block]:
    return [block for page in pages for block in page.blocks if block.language in SUFFIXES]
