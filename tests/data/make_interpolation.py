#!/usr/bin/env python3
"""Writes interpolation.tsv: values and two orders of derivatives of curves and surfaces.

A spline comes from one dense system for the coefficients of all its cubics, and derivatives are
central differences in many digits, so no formula is shared with the library.

A row holds: 1 for a spline or 0 for lines; nx; ny, which is 0 for a curve; the inputs; the value;
its gradient; and its Hessian times the direction whose entry i is cos(i). The inputs are x, y, the
x knots, the y knots, and the values row by row.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import mpmath as mp
from make_more_edges import Number

STEP = mp.mpf(10) ** -20


def cubics(knots: Sequence[Number], values: Sequence[Number]) -> Number:
    """The coefficients of the natural spline: those of piece k, in rising powers, from 4 k on."""
    pieces = len(knots) - 1
    rows: list[list[Number]] = []
    sides: list[Number] = []

    def require(order: int, knot: int, signs: dict[int, int], side: Number) -> None:
        row = [mp.mpf(0)] * (4 * pieces)
        for piece, sign in signs.items():
            for power in range(order, 4):
                row[4 * piece + power] = sign * mp.ff(power, order) * knots[knot] ** (power - order)
        rows.append(row)
        sides.append(side)

    for k in range(pieces):
        require(0, k, {k: 1}, values[k])
        require(0, k + 1, {k: 1}, values[k + 1])
    for k in range(1, pieces):
        require(1, k, {k - 1: 1, k: -1}, 0)
        require(2, k, {k - 1: 1, k: -1}, 0)
    require(2, 0, {0: 1}, 0)
    require(2, pieces, {pieces - 1: 1}, 0)
    return mp.lu_solve(mp.matrix(rows), mp.matrix(sides))


def curve(is_spline: int, knots: Sequence[Number], values: Sequence[Number], x: Number) -> Number:
    if x <= knots[0]:
        return values[0]
    if x >= knots[-1]:
        return values[-1]
    k = max(i for i, knot in enumerate(knots) if knot <= x)
    if not is_spline:
        return values[k] + (values[k + 1] - values[k]) * (x - knots[k]) / (knots[k + 1] - knots[k])
    coefficients = cubics(knots, values)
    return sum(coefficients[4 * k + power] * x**power for power in range(4))


def interpolant(is_spline: int, nx: int, ny: int) -> Callable[[list[Number]], Number]:
    def at(inputs: list[Number]) -> Number:
        x_knots, y_knots = inputs[2 : 2 + nx], inputs[2 + nx : 2 + nx + ny]
        values = inputs[2 + nx + ny :]
        if ny == 0:
            return curve(is_spline, x_knots, values, inputs[0])
        row = [curve(is_spline, x_knots, values[j::ny], inputs[0]) for j in range(ny)]
        return curve(is_spline, y_knots, row, inputs[1])

    return at


def gradient(function: Callable[[list[Number]], Number], x: list[Number]) -> list[Number]:
    def moved(i: int, step: Number) -> Number:
        return function([*x[:i], x[i] + step, *x[i + 1 :]])

    return [(moved(i, STEP) - moved(i, -STEP)) / (2 * STEP) for i in range(len(x))]


def case(is_spline: int, nx: int, ny: int, x: float, y: float) -> list[float]:
    inputs = [x, y]
    inputs += [(4 * i + i * i % 3) / 8 - 0.5 for i in range(nx)]
    inputs += [(6 * j + j * j) / 8 + 1 for j in range(ny)]
    inputs += [((k * k * 7 + 3) % 23) / 8 - 1 for k in range(nx * max(ny, 1))]
    function = interpolant(is_spline, nx, ny)
    exact = [mp.mpf(value) for value in inputs]
    ahead, behind = (
        gradient(function, [value + step * mp.cos(i) for i, value in enumerate(exact)])
        for step in (STEP, -STEP)
    )
    product = [(a - b) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]
    results = [function(exact), *gradient(function, exact), *product]
    return [is_spline, nx, ny, *inputs, *(float(mp.chop(r, 1e-30)) for r in results)]


def main() -> None:
    mp.mp.dps = 90
    curves = [(1, 0, 0.3, 0), (2, 0, -0.2, 0), (3, 0, 0.3, 0)]
    curves += [(8, 0, x, 0) for x in (-3, -0.4, 1.3, 3.0625, 9)]
    surfaces = [(1, 3, 0.3, 1.4), (3, 1, 0.3, 1.4), (5, 4, 0.3, 2.2), (5, 4, 1.4, 4.1)]
    surfaces += [(4, 5, -2, 3.3), (4, 5, 0.9, 50)]
    rows = [case(is_spline, *shape) for is_spline in (0, 1) for shape in curves + surfaces]
    lines = ["\t".join(f"{number:.17g}" for number in row) + "\n" for row in rows]
    Path(__file__).with_name("interpolation.tsv").write_text("".join(lines))


if __name__ == "__main__":
    main()
