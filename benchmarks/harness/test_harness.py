#!/usr/bin/env python3
"""Tests what the benchmark program says when a filter matches nothing or a tool gives no time.

usage: test_harness.py BENCH

The peer in these tests is a shell script that stands first in PATH under the name python3.
"""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

BENCH = sys.argv.pop(1)
CASE = ("--device", "cpu", "batch/black_scholes")


def bench(*arguments: str, **settings: str) -> tuple[int, str]:
    """The exit status and standard output of a run at the sizes of --check."""
    done = subprocess.run(
        [BENCH, "--check", *arguments],
        env=os.environ | settings,
        capture_output=True,
        text=True,
        check=False,
    )
    return done.returncode, done.stdout


def with_peer(script: str, *arguments: str, **settings: str) -> tuple[int, str]:
    with tempfile.TemporaryDirectory() as folder:
        peer = Path(folder) / "python3"
        peer.write_text(f"#!/bin/sh\n{script}\n", encoding="utf-8")
        peer.chmod(0o700)
        return bench(*arguments, *CASE, PATH=f"{folder}:{os.environ['PATH']}", **settings)


def peer_row(script: str, **settings: str) -> tuple[int, dict[str, Any]]:
    status, output = with_peer(script, "--json", "--tool", "jax", **settings)
    return status, json.loads(output)


class Filters(unittest.TestCase):
    def test_a_filter_that_matches_nothing_fails(self) -> None:
        self.assertEqual(bench("batch/no-such-case"), (2, ""))
        self.assertEqual(bench("--tool", "no-such-tool"), (2, ""))
        self.assertEqual(bench("--skip", "no-such-tool"), (2, ""))
        self.assertEqual(bench("--device", "no-such-device"), (2, ""))

    def test_filters_that_match_only_apart_fail(self) -> None:
        self.assertEqual(bench("--device", "cuda", "scalar/"), (2, ""))
        self.assertEqual(bench("--tool", "adept", "batch/"), (2, ""))
        self.assertEqual(bench("--tool", "plain", "--skip", "plain"), (2, ""))

    def test_a_filter_that_matches_runs_its_case(self) -> None:
        status, output = bench("--json", "--tool", "plain", *CASE)
        self.assertEqual((status, json.loads(output)["case"]), (0, CASE[-1]))


class ToolsWithoutATime(unittest.TestCase):
    def test_a_tool_past_the_time_limit_cannot_run(self) -> None:
        status, row = peer_row("sleep 600", ADTAPE_BENCH_LIMIT="0.1")
        self.assertEqual((status, row["cannot_run"]), (77, "no result in 0.3 s"))

    def test_a_tool_past_the_memory_limit_cannot_run(self) -> None:
        status, row = peer_row("sleep 600", ADTAPE_BENCH_GIGABYTES="1e-6")
        self.assertEqual((status, row["cannot_run"]), (77, "needs more than 1e-06 GB of memory"))

    def test_the_table_gives_the_reason_and_the_other_tools_go_on(self) -> None:
        status, table = with_peer("""read -r line; echo '{"cannot_run": "too long"}'""")
        self.assertEqual(status, 0)
        self.assertRegex(table, r"jax .* cannot run +too long")
        self.assertRegex(table, r"adtape .* correct")

    def test_a_crash_is_a_failure(self) -> None:
        status, row = peer_row("ulimit -c 0; kill -SEGV $$")
        self.assertEqual(status, 1)
        self.assertIn("crashed", row["error"])

    def test_a_wrong_result_is_a_failure(self) -> None:
        status, row = peer_row("while read -r line; do echo '{}'; done")
        self.assertEqual(status, 1)
        self.assertIn("entry 0 of the values", row["error"])

    def test_a_missing_peer_is_reported_as_missing(self) -> None:
        status, row = peer_row("""read -r line; echo '{"missing": "not installed"}'""")
        self.assertEqual((status, row["missing"]), (77, "not installed"))

    def test_a_limit_that_is_no_number_is_refused(self) -> None:
        self.assertEqual(with_peer("cat", "--tool", "jax", ADTAPE_BENCH_LIMIT="soon"), (2, ""))


if __name__ == "__main__":
    unittest.main()
