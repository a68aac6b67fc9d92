"""Each way to break the layers is refused, in a copy of the project's sources."""

import shutil
import tempfile
import unittest
from pathlib import Path

import layers

ROOT = Path(__file__).parents[2]


class Refusals(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp())
        self.addCleanup(shutil.rmtree, self.root)
        for folder in (*layers.CHECKED, "docs"):
            shutil.copytree(ROOT / folder, self.root / folder)

    def test_a_file_that_breaks_a_rule_is_named(self) -> None:
        cases = [
            ("src/ir/passes/new.c", '#include "tape/reader.h"'),
            ("src/tape/new.c", '#include "tape/rules/call.h"'),
            ("src/backend/scalar/new.c", '#include "ir/from_tape/overrides.h"'),
            ("src/view/new.c", '#include "ops/ops.h"'),
            ("src/backend/cpu/new.h", '#  include "../../tape/tape.h"'),
            ("src/backend/cpu/new.c", "#include <gpu/plan.h>"),
            ("gpu/runtime/new.cuh", '#include "backend/cpu/interpreter.h"'),
            ("src/mpi/new.c", '#include "base/blocks.h"'),
            ("src/mpi/new.h", "#include <adtape/detail/record.h>"),
            ("include/adtape/new.hpp", '#include "base/error.h"'),
            ("examples/new.c", "#include <adtape/detail/extension.h>"),
            ("benchmarks/new.cpp", '#include "ir/ir.h"'),
            ("src/base/new/meson.build", "files('../../../gpu/prelude.cuh')"),
            ("src/unlisted/new.c", ""),
        ]
        for path, text in cases:
            (self.root / path).parent.mkdir(exist_ok=True)
            (self.root / path).write_text(text)
        named = [violation.split(":")[0] for violation in layers.violations(self.root)]
        self.assertCountEqual(named, [path for path, _ in cases])

    def test_two_headers_with_one_name_are_both_named(self) -> None:
        pairs = [("src/batch/new.h", "benchmarks/batch/new.h"), ("tests/gpu/new.h", "gpu/new.h")]
        for path in (path for pair in pairs for path in pair):
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).touch()
        named = [tuple(line.replace(":", "").split()[:2]) for line in layers.violations(self.root)]
        self.assertCountEqual(named, pairs)

    def test_the_table_cannot_hold_a_cycle(self) -> None:
        table = self.root / layers.TABLE
        table.write_text(table.read_text().replace("| `base` |", "| `kernel` |", 1))
        with self.assertRaisesRegex(SystemExit, "not above it"):
            layers.read_table(self.root)


if __name__ == "__main__":
    unittest.main()
