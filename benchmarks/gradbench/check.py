"""Tests the tool through its protocol. usage: check.py TOOL [UNITTEST_ARGS]"""

import json
import random
import subprocess
import sys
import unittest
from collections.abc import Callable
from typing import Any

import oracle
from oracle import Input

TOOL = sys.argv.pop(1)
TWICE = {"min_runs": 2, "min_seconds": 0}  # the second run must not inherit from the first


def vector(length: int, low: float = -1, high: float = 1) -> list[float]:
    return [random.uniform(low, high) for _ in range(length)]


def matrix(rows: int, columns: int) -> list[list[float]]:
    return [vector(columns) for _ in range(rows)]


def mixture(d: int, k: int, n: int) -> Input:
    parameters = {"mu": matrix(k, d), "q": matrix(k, d), "l": matrix(k, d * (d - 1) // 2)}
    sizes = {"d": d, "k": k, "n": n, "m": 2}
    return {**sizes, "gamma": 1.3, "x": matrix(n, d), "alpha": vector(k), **parameters}


def network(layers: int, b: int, length: int) -> Input:
    return {
        "main_params": matrix(2 * layers, 4 * b),
        "extra_params": matrix(3, b),
        "state": matrix(2 * layers, b),
        "sequence": matrix(length, b),
    }


def scene(p: int, rotation: list[float]) -> Input:
    seen = {"x": [*vector(2), 6.0], "w": 0.7, "feat": vector(2)}
    return {"n": 3, "m": 7, "p": p, "cam": rotation + vector(8), **seen}


class Session(unittest.TestCase):
    """Each test has one process, which must answer every line before it gets the next."""

    command: tuple[str, ...] = (TOOL,)

    def setUp(self) -> None:
        random.seed(1)
        self.tool = subprocess.Popen(self.command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.sent = 0

    def tearDown(self) -> None:
        rest, _ = self.tool.communicate()
        self.assertEqual((rest, self.tool.returncode), (b"", 0))

    def send_line(self, line: bytes) -> Any:
        assert self.tool.stdin
        assert self.tool.stdout
        self.tool.stdin.write(line + b"\n")
        self.tool.stdin.flush()
        return json.loads(self.tool.stdout.readline())

    def send(self, **message: Any) -> Any:
        self.sent += 1
        response = self.send_line(json.dumps({**message, "id": self.sent}).encode())
        self.assertEqual(response.pop("id"), self.sent)
        return response

    def evaluate(self, module: str, function: str, given: Any) -> Any:
        return self.send(kind="evaluate", module=module, function=function, input=given)


class Outputs(Session):
    def assert_close(self, found: Any, expected: Any) -> None:
        if isinstance(expected, dict):
            self.assertEqual(found.keys(), expected.keys())
            for key in expected:
                self.assert_close(found[key], expected[key])
        elif isinstance(expected, list):
            for a, b in zip(found, expected, strict=True):
                self.assert_close(a, b)
        else:
            self.assertIs(type(found), type(expected))
            self.assertAlmostEqual(found, expected, delta=1e-10 * abs(expected) + 1e-15)

    def check(self, solve: Callable[[Input], dict[str, Any]], *inputs: Input) -> None:
        for case, given in enumerate(inputs):
            for function, expected in solve(given).items():
                with self.subTest(case=case, function=function):
                    response = self.evaluate(solve.__name__, function, given | TWICE)
                    self.assertTrue(response["success"], response)
                    self.assert_close(response["output"], expected)

    def test_hello_keeps_every_digit(self) -> None:
        self.assertEqual(self.evaluate("hello", "square", 0.1)["output"], 0.1 * 0.1)
        self.assertEqual(self.evaluate("hello", "double", -3)["output"], -6)

    def test_llsq_with_and_without_a_midpoint(self) -> None:
        self.check(oracle.llsq, *({"x": vector(m), "n": n} for m, n in [(1, 2), (9, 7), (20, 300)]))

    def test_ode_where_the_steps_reach_the_last_component_or_not(self) -> None:
        sizes = [(1, 1), (4, 1), (5, 1), (8, 3), (21, 6)]
        self.check(oracle.ode, *({"x": vector(n, 2, 6), "s": s} for n, s in sizes))

    def test_det_compiled_and_recorded(self) -> None:
        self.check(oracle.det, *({"A": vector(n * n), "ell": n} for n in [1, 2, 6, 9]))

    def test_lse_far_from_zero(self) -> None:
        self.check(oracle.lse, {"x": [3.0]}, *({"x": vector(50, a, a + 9)} for a in [-900, 0, 900]))

    def test_gmm(self) -> None:
        self.check(oracle.gmm, mixture(1, 2, 1), mixture(2, 1, 3), mixture(5, 3, 20))

    def test_lstm_with_whole_and_partial_segments(self) -> None:
        self.check(oracle.lstm, network(3, 1, 2), network(1, 3, 33), network(2, 2, 70))

    def test_ba_with_and_without_rotation(self) -> None:
        self.check(oracle.ba, scene(1, vector(3)), scene(600, vector(3)), scene(20, [0.0] * 3))

    def test_kmeans_gives_a_tie_to_the_first_centroid(self) -> None:
        points = matrix(300, 3)
        tie = {"points": [[0.0], [1.0], [2.5]], "centroids": [[0.0], [2.0]]}
        self.check(oracle.kmeans, {"points": points, "centroids": points[-5:]}, tie)


class NaturalOutputs(Outputs):
    command = (TOOL, "--natural")


class Protocol(Session):
    def assert_refused(self, response: Any, word: str) -> None:
        self.assertEqual(response.keys(), {"success", "error"})
        self.assertIs(response["success"], False)
        self.assertIn(word, response["error"])

    def times(self, **limits: float) -> list[int]:
        timings = self.evaluate("lse", "gradient", {"x": vector(999), **limits})["timings"]
        self.assertEqual([t["name"] for t in timings if t["name"] != "evaluate"], ["prepare"])
        return [t["nanoseconds"] for t in timings if t["name"] == "evaluate"]

    def test_every_kind_is_answered(self) -> None:
        self.assertEqual(self.send(kind="start", eval="det", config=["\0"]), {"tool": "adtape"})
        self.assertEqual(self.send(kind="define", module="det"), {"success": True})
        self.assertEqual(self.send(kind="analysis", of=2, valid=False, error="no"), {})
        self.assertEqual(self.send(kind="new"), {})

    def test_runs_go_on_until_both_limits_are_met(self) -> None:
        self.assertEqual(len(self.times(min_runs=70, min_seconds=0)), 70)
        self.assertEqual(len(self.times(min_runs=0, min_seconds=0)), 1)
        times = self.times(min_seconds=0.02)
        self.assertLess(sum(times[:-1]), 2e7)
        self.assertGreaterEqual(sum(times), 2e7)

    def test_a_line_that_is_no_message_is_refused(self) -> None:
        for line in [b"", b"{", b"\xff", b"[1]", b'{"kind":"start"}', b'{"id":"0"}']:
            response = self.send_line(line)
            self.assertIsNone(response.pop("id"))
            self.assert_refused(response, "")

    def test_unknown_names_are_refused(self) -> None:
        self.assert_refused(self.send(), '"kind"')
        self.assert_refused(self.send(kind="define"), '"module"')
        self.assert_refused(self.send(kind="define", module="ht"), "unknown eval")
        self.assert_refused(self.evaluate("lse", "hessian", {}), "primal and gradient")

    def test_bad_inputs_are_refused_and_the_tool_goes_on(self) -> None:
        cases: list[tuple[str, str, Input, str]] = [
            ("hello", "square", {}, '"input"'),
            ("lse", "primal", {}, '"x"'),
            ("lse", "gradient", {"x": []}, "empty"),
            ("lse", "gradient", {"x": [1, "2"]}, "not a number"),
            ("lse", "primal", {"x": [1], "min_runs": -1}, '"min_runs"'),
            ("llsq", "gradient", {"x": [1], "n": 1}, '"n"'),
            ("llsq", "primal", {"x": [1e200], "n": 2}, "inf"),
            ("ode", "gradient", {"x": [1], "s": 1.5}, '"s"'),
            ("det", "gradient", {"A": [1, 2, 3], "ell": 2}, "3 instead of 4"),
            ("det", "gradient", {"A": [1e200] * 9, "ell": 3}, "nan"),
            ("gmm", "jacobian", mixture(3, 2, 2) | {"l": matrix(2, 2)}, '"l"'),
            ("lstm", "jacobian", network(1, 2, 1), '"sequence"'),
            ("ba", "jacobian", scene(2**40, vector(3)), '"p"'),
            ("kmeans", "cost", {"points": [[1, 2], [3]], "centroids": [[1, 2]]}, '"points"'),
            ("kmeans", "dir", {"points": [[1]], "centroids": [[1], [9]]}, "nan"),
        ]
        for module, function, given, word in cases:
            with self.subTest(module=module, word=word):
                self.assert_refused(self.evaluate(module, function, TWICE | given), word)
                self.assertEqual(self.evaluate("hello", "double", 2)["output"], 4)


class CommandLine(unittest.TestCase):
    def run_tool(self, words: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([TOOL, *words.split()], capture_output=True, text=True, check=False)

    def test_a_ratio_is_that_of_its_times(self) -> None:
        name, size, *numbers = self.run_tool("--ratios lse 5000").stdout.splitlines()[1].split()
        plain, tuned, tuned_ratio, _, natural, natural_ratio, _ = map(float, numbers)
        self.assertEqual((name, size), ("lse", "n=5000"))
        for time, ratio in [(tuned, tuned_ratio), (natural, natural_ratio)]:
            self.assertAlmostEqual(ratio, time / plain, delta=0.01 + 0.02 * ratio)

    def test_bad_arguments_fail(self) -> None:
        for words in ["--fast", "--ratios ht", "--ratios lse 0", "--ratios lse 1 2"]:
            ended = self.run_tool(words)
            self.assertEqual(ended.returncode, 1 if "ratios" in words else 2)
            self.assertIn("gradbench", ended.stderr)


if __name__ == "__main__":
    unittest.main()
