#!/usr/bin/env python3
"""Writes curvatures.tsv: second derivatives at the ordinary points of scalar_edges.tsv,
and at hard ones for a few operations.

They are central differences of mpmath's values in many digits, so no derivative rule is
shared with the library.
"""

from collections.abc import Callable
from pathlib import Path

import mpmath as mp
from make_more_edges import CASES, TAKES_INT, Number

HARD: dict[str, list[tuple[float, ...]]] = {
    "pow": [(1e-100, 3), (1e100, 3), (1e-100, 0), (1e-100, 1), (1e-100, 2), (1, 1e9), (7, 0.5)],
    "tanh": [(0,), (1e-100,), (-1e-9,), (8,), (-19.5,), (100,), (-300,)],
    "sigmoid": [(0,), (1e-100,), (-1e-9,), (37,), (-37,), (600,), (-600,)],
    "softplus": [(0,), (1e-100,), (37,), (-37,), (600,), (-600,), (900,)],
    "logaddexp": [(0, 0), (800, 800), (-800, -800), (1e15, 1e15 + 2), (-300, 0), (710, 120)],
    "hypot": [(1, 1e-9), (-1e-20, 3), (2, 0), (1e200, 1e190), (1e-200, -1e-210)],
    "atan2": [(1, 1e-9), (1e-9, -1), (1e100, 1e80)],
    "asin": [(1e-12,), (-0.999999999,)],
    "acos": [(-1e-12,), (0.999999999,)],
    "atanh": [(1e-12,), (0.999999999,)],
    "atan": [(1e-12,), (1e9,)],
    "asinh": [(1e-12,), (-1e9,)],
    "acosh": [(1.000000001,), (1e9,)],
    "expm1": [(1e-12,), (-50,)],
    "log1p": [(1e-12,), (1e15,)],
    "erf": [(1e-12,), (20,)],
    "erfc": [(1e-12,), (-20,)],
    "normcdf": [(1e-12,), (30,), (-30,)],
    "normpdf": [(1e-12,), (30,)],
    "normlogcdf": [(-1e6,), (-30,), (30,)],
    "lgamma": [(1e-9,), (1e15,)],
}


def curvature(function: Callable[..., Number], x: tuple[float, ...], i: int, j: int) -> float:
    step = mp.mpf(10) ** -30
    steps = [step * min(abs(value), 1) if value else step for value in x]
    terms = []
    for first in (1, -1):
        for second in (1, -1):
            moved = [mp.mpf(value) for value in x]
            moved[i] += first * steps[i]
            moved[j] += second * steps[j]
            terms.append(first * second * function(*moved))
    total = mp.fsum(terms)
    if abs(total) <= 1000 * mp.eps * mp.fsum(terms, absolute=True):
        return 0.0
    return float(total / (4 * steps[i] * steps[j]))


def row(name: str, x: tuple[float, ...], digits: int) -> str:
    active = 1 if name in TAKES_INT else len(x)
    with mp.workdps(digits):
        values = [
            curvature(CASES[name][0], x, i, j) if i < active else 0.0
            for i in range(3)
            for j in range(i + 1)
        ]
    return "\t".join([name, *(repr(float(value)) for value in (*(*x, 0, 0)[:3], *values))])


def main() -> None:
    folder = Path(__file__).parent
    lines = ["op\ta\tb\tc\taa\tab\tbb\tac\tbc\tcc"]
    for table in ("scalar_edges.tsv", "more_edges.tsv"):
        for line in (folder / table).read_text().splitlines():
            name, *fields = line.split("\t")
            if fields[-1].startswith("ordinary"):
                lines.append(row(name, tuple(float(f) for f in fields[:3] if f != "-"), 250))
    lines += [row("normlogcdf", (x,), 250) for x in (-7.5, -1.25, 2.5)]
    lines += [row(name, x, 800) for name, points in HARD.items() for x in points]
    (folder / "curvatures.tsv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
