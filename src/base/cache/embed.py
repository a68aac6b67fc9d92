"""Writes a C file that holds the text of each FILE in SYMBOL, an ad_embedded (see embedded.h).

usage: embed.py OUTPUT SYMBOL NAME FILE [NAME FILE]...
"""

import sys
import textwrap
from pathlib import Path


def main() -> None:
    output, symbol, *pairs = sys.argv[1:]
    names, files = pairs[0::2], pairs[1::2]
    lines = ['#include "base/cache/embedded.h"']
    # Numbers, because C limits the length of a string literal.
    for index, file in enumerate(files):
        numbers = ", ".join(str(byte) for byte in Path(file).read_bytes() + b"\0")
        lines += [f"static const unsigned char text_{index}[] = {{", textwrap.fill(numbers), "};"]
    quoted = ", ".join(f'"{name}"' for name in names)
    texts = ", ".join(f"(const char *)text_{index}" for index in range(len(files)))
    lines += [
        f"static const char *const names[] = {{{quoted}}};",
        f"static const char *const texts[] = {{{texts}}};",
        f"const ad_embedded {symbol} = {{{len(files)}, names, texts}};",
    ]
    Path(output).write_text("\n".join(lines) + "\n", encoding="ascii")


if __name__ == "__main__":
    main()
