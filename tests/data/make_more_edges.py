#!/usr/bin/env python3
"""Writes more_edges.tsv: further hard points, in the format of scalar_edges.tsv.

Values come from mpmath. Partials are central differences in 1,000 digits, so no
derivative rule is shared with the library. Limits, kinks and points outside a
domain have no derivative to compute: those rows are model-labelled conventions.
"""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import mpmath as mp

Number = Any  # mpmath has no type hints
Point = float | tuple[float, ...]

EPS = 2.0**-52
TINY = 5e-324
TAKES_INT = {"powi", "ldexp"}


def normcdfinv(p: Number) -> Number:
    """Newton's method on log(ncdf), which is concave and so converges from the left."""
    if p > 0.5:
        return -normcdfinv(1 - p)
    x = -mp.sqrt(-2 * mp.log(p))
    while True:
        cdf = mp.ncdf(x)
        step = mp.log(cdf / p) * cdf / mp.npdf(x)
        x -= step
        if abs(step) < mp.mpf(10) ** -200:
            return x


def trunc(a: Number) -> Number:
    return mp.sign(a) * mp.floor(abs(a))


# fmt: off
CASES: dict[str, tuple[Callable[..., Number], list[Point]]] = {
    "add": (lambda a, b: a + b, [(1e-300, -1e300), (1 + EPS, -1)]),
    "sub": (lambda a, b: a - b, [(1e-250, 1e250), (1, 1 - EPS / 2)]),
    "mul": (lambda a, b: a * b, [(1e300, 1e-300), (-1e300, 0)]),
    "div": (lambda a, b: a / b,
            [(3e-170, -7e-180), (-2e250, 3e170), (0, -1e-300), (1e-300, 1e-160), (1e-10, 1e140)]),
    "neg": (lambda a: -a, [1e308, 0]),
    "fma": (lambda a, b, c: a * b + c,
            [(1 + 2.0**-30, 1 - 2.0**-30, -1), (-3, 1e308, 1.7e308), (0, 1e300, 1e-300)]),
    "sin": (mp.sin, [1e300, -355, 3 * math.pi / 2, 1e15, 105414357.85197645]),
    "cos": (mp.cos, [1e300, 1e-9, 2 * math.pi, 5 * math.pi / 2, 6381956970095103 * 2.0**797]),
    "tan": (mp.tan, [1e22, -3 * math.pi / 2, math.pi, 1.57079632]),
    "asin": (mp.asin, [1 - EPS / 2, -1 + 1e-13, 1e-160]),
    "acos": (mp.acos, [1 - EPS / 2, -1 + 1e-13, 1e-160, 0]),
    "atan": (mp.atan, [-1e100, 1e153, 1e200, -1e-300]),
    "atan2": (mp.atan2, [(-3e-170, 4e-170), (1e300, -2e300), (1e-250, -1e-100), (1e160, 1e20),
                         (-1e-180, 0), (1e-100, 1e100)]),
    "sinh": (mp.sinh, [710.4, 709.9, -1e-9, 25]),
    "cosh": (mp.cosh, [-710.4, 709.9, -1e-200, 0]),
    "tanh": (mp.tanh, [-8, 19.5, 100, -350, 1e-200, 1e300]),
    "asinh": (mp.asinh, [1e155, -1e307, 1e-9, -1e9]),
    "acosh": (mp.acosh, [1 + 1e-9, 1 + 1e-13, 1e155, 1e307]),
    "atanh": (mp.atanh, [-1 + EPS / 2, 1 - 1e-12, 1e-200]),
    "exp": (mp.exp, [709.78, -708.3, 1e-200, -2000]),
    "exp2": (lambda a: 2**a, [1023.9, -1021.3, 1e-200, -1200]),
    "expm1": (mp.expm1, [709.7, -37.5, -100, -1e-17, -900]),
    "log": (mp.log, [1 + EPS, 1 - EPS / 2, 3e-308, 4e307]),
    "log2": (lambda a: mp.log(a, 2), [1 - EPS / 2, 3e-308, 4e307]),
    "log10": (mp.log10, [1 - EPS / 2, 3e-308, 1e307]),
    "log1p": (mp.log1p, [-1 + EPS / 2, -1e-17, 4e307, 1e305]),
    "sqrt": (mp.sqrt, [1.7e308, 1e-310, 1 + EPS]),
    "cbrt": (lambda a: mp.sign(a) * mp.cbrt(abs(a)), [-1e-310, 1.7e308, -8, -1e-250]),
    "hypot": (mp.hypot, [(-1e308, 1e308), (3e-300, -4e-300), (1e-100, -1e160), (-1e-200, 0)]),
    "pow": (lambda a, b: a**b,
            [(-3, 5), (-0.5, -4), (-1e-120, 3), (1e120, 3), (1e-200, 1.75), (1e300, -0.01),
             (1 - EPS / 2, 1e18), (1e-300, 0), (1e-300, 1), (1e-30, 1e-25), (1e170, 2), (10, 307),
             (1e-150, -1), (7, 0.5), (1e-300, 1e-5)]),
    "powi": (lambda a, n: a**n,
             [(-1e-120, 3), (1e120, 3), (1e-150, -1), (1e-300, 0), (1e-300, 1), (1e100, -2),
              (1 + 1e-9, 2147483647), (-1 - 1e-7, -1000001), (1.0001, 100000), (0, 3)]),
    "ldexp": (lambda a, n: mp.ldexp(a, int(n)), [(1e300, -1000), (TINY, 1023), (0, 40), (3, 0)]),
    "erf": (mp.erf, [-5.5, 26, 1e-17, -1e100]),
    "erfc": (mp.erfc, [26.2, 10, -6, 1e-200, 1e100]),
    "lgamma": (lambda a: mp.log(abs(mp.gamma(a))),
               [1 + 1e-9, 2 - 1e-9, -1 - 1e-12, -170.5, -1e9 - 0.25, 1e15, 1e300, 1e-20, 1.4]),
    "tgamma": (mp.gamma, [-1 - 1e-12, -150.5, -1e-100, 170.5, 1, 2, 1e-9]),
    "digamma": (mp.digamma,
                [-1 - 1e-12, -1000.75, -1e6 + 1e-6, -1e-100, 1, 1.4, 5.999, 10, 1e8, 1e200]),
    "fabs": (abs, [TINY, 1.7e308]),
    "copysign": (lambda a, b: abs(a) * mp.sign(b), [(TINY, -TINY), (-1e-200, 1e-200)]),
    "fmax": (max, [(TINY, -TINY), (-1.7e308, 1.7e308), (-1 - EPS, -1)]),
    "fmin": (min, [(TINY, -TINY), (-1.7e308, 1.7e308), (-1 - EPS, -1)]),
    "fdim": (lambda a, b: max(a - b, 0), [(1 + EPS, 1), (-1.7e308, 1.7e308), (3e-300, 1e-300)]),
    "fmod": (lambda a, b: a - b * trunc(a / b),
             [(0.3, 0.1), (-3, 0.1), (1e22, -0.7), (1e-300, 1e300), (1, 1e-300)]),
    "remainder": (lambda a, b: a - b * mp.nint(a / b),
                  [(0.35, 0.1), (-0.25, 0.1), (1e22, -0.7), (1e-300, 1e300), (1.7e308, 1e308)]),
    "floor": (mp.floor, [-TINY, 1 - EPS / 2, 2.0**52 - 0.5]),
    "ceil": (mp.ceil, [TINY, -1 + EPS / 2, 2.0**52 - 0.5]),
    "trunc": (trunc, [-1 + EPS / 2, 0.5 - 2.0**52]),
    "round": (lambda a: trunc(a + mp.sign(a) / 2), [-0.5 + EPS / 4, 2.0**52 + 1, 2.5 - 2 * EPS]),
    "rint": (mp.nint, [0.5 + EPS / 2, 2.0**52 + 1, -3.5 + 2 * EPS]),
    "sigmoid": (lambda a: 1 / (1 + mp.exp(-a)), [700, 37, -15, 1e-200, -1e300, 1e300]),
    "softplus": (lambda a: mp.log1p(mp.exp(a)), [710, 36, 18, -18, -300, 1e300, -1e300]),
    "logaddexp": (lambda a, b: mp.log(mp.exp(a) + mp.exp(b)),
                  [(1e15, 1e15 + 2), (-1e300, -1e300), (-300, 0), (710, 20), (1.7e308, -1.7e308),
                   (-745, -760), (1e-20, -50)]),
    "normcdf": (mp.ncdf, [-37, -25.3, -5, 8.5, 1e-200, -50]),
    "normpdf": (mp.npdf, [37.3, -20.1, -1e-9, -1e300]),
    "normcdfinv": (normcdfinv, [1e-300, 1e-100, 1e-5, 0.075, 0.5 - 1e-10, 0.925, 1 - 1e-13]),
    "normlogcdf": (lambda a: mp.log(mp.ncdf(a)),
                   [-1e150, -1e20, -1e8, -1e4, -200, -40, -38, -36.5, -30, -20, -10, -5, -1,
                    -1e-200, 0, 0.5, 3, 6, 8.5, 20, 37, 50]),
}
# fmt: on

# Each is "operation operands: value partials", where * accepts anything.
CONVENTIONS = {
    "limit": """
        add inf 1: inf 1 1; mul inf 2: inf 2 inf; div -3 0: -inf inf inf; div 2 -0: -inf -inf -inf
        div -5 -inf: 0 0 0; div 0 inf: 0 0 0; atan -inf: -1.5707963267948966 0
        atan2 1 inf: 0 0 0; atan2 inf 1: 1.5707963267948966 0 0; sinh -inf: -inf inf
        cosh -inf: inf -inf; asinh -inf: -inf 0; acosh inf: inf 0; exp inf: inf inf
        exp2 inf: inf inf; expm1 inf: inf inf; log -0: -inf inf; log2 inf: inf 0
        log10 inf: inf 0; log1p inf: inf 0; cbrt -0: 0 inf; cbrt -inf: -inf 0
        hypot 1 -inf: inf 0 *; pow 0 3: 0 0 0; pow -0 2: 0 0 0; pow 0 1.01: 0 0 0
        pow 0 0.25: 0 inf 0; pow 0 -2: inf -inf *; pow inf -1: 0 0 0; pow 0.5 inf: 0 0 0
        pow 2 -inf: 0 0 0; pow inf 0: 1 0 *; powi 0 5: 0 0; powi -0 1: 0 1; powi inf 0: 1 0
        powi inf -2: 0 0; powi 0 -2: inf -inf; erf -inf: -1 0; erfc inf: 0 0; erfc -inf: 2 0
        lgamma inf: inf inf; digamma inf: inf 0; fabs -inf: inf -1; fdim 1 inf: 0 0 0
        fmod -2.5 -inf: -2.5 1 0; remainder -2.5 -inf: -2.5 1 0; floor -inf: -inf 0
        rint inf: inf 0; logaddexp -3 -inf: -3 1 0; logaddexp -3 inf: inf 0 1
        logaddexp -inf inf: inf 0 1; normpdf -inf: 0 0""",
    "kink": """
        atan2 0 -4: 3.141592653589793 -0.25 0; atan2 -0 0: 0 0 0; hypot -0 0: 0 0 0
        copysign -0 3: 0 0 0; copysign -2 0: 2 -1 0; fmax -7 -7: -7 0.5 0.5
        fmax inf inf: inf 0.5 0.5; fmax nan -inf: -inf 0 1; fmin -0 0: 0 0.5 0.5
        fmin inf inf: inf 0.5 0.5; fmin inf nan: inf 1 0; fdim -3 -3: 0 0.5 -0.5
        fdim 0 -0: 0 0.5 -0.5; fmod -6 2: 0 1 3; fmod 0 5: 0 1 0; remainder 7 2: -1 1 -4
        remainder -5 2: -1 1 2; floor -3: -3 0; ceil -0: 0 0; trunc -3: -3 0; round -0.5: -1 0
        rint -3.5: -4 0; logaddexp inf inf: inf 0.5 0.5""",
    "domain": """
        mul inf 0: nan * *; sub inf inf: nan * *; cos inf: nan nan; cos nan: nan nan
        tan -inf: nan *; asin -1.0000000000000002: nan *; acos -inf: nan *; atan nan: nan nan
        acosh 0.5: nan *; acosh -1e200: nan *; atanh -1.5: nan *; expm1 nan: nan nan
        log -1e-300: nan *; log nan: nan nan; log1p -2: nan *; sqrt -5e-324: nan *
        pow -8 0.3333333333333333: nan * *; erf nan: nan nan; lgamma -1e300: inf *
        tgamma -170: nan *; fmod inf 2: nan * *; remainder inf 2: nan * *; normcdf nan: nan nan
        normcdfinv -5e-324: nan *; normcdfinv nan: nan nan; normlogcdf nan: nan nan
        logaddexp nan 1: nan * *""",
}


def partial(function: Callable[..., Number], x: list[Number], k: int) -> Number:
    # Far below the spacing of doubles, and below the smallest period of fmod's rows.
    # At 0 its square must underflow, since the true slope may be 0 too.
    step = min([abs(value) for value in x if value] + [1]) * mp.mpf(10) ** (-60 if x[k] else -200)
    if function in (CASES["fmod"][0], CASES["remainder"][0]):
        step *= mp.mpf(10) ** -300
    above = function(*x[:k], x[k] + step, *x[k + 1 :])
    below = function(*x[:k], x[k] - step, *x[k + 1 :])
    return (above - below) / (2 * step)


def cell(number: Number) -> str:
    if mp.im(number) != 0:
        return "*"  # the slope of a negative base's power in its exponent
    value = float(mp.re(number))
    return "0" if value == 0 else repr(value)


def line(name: str, operands: list[str], results: list[str], why: str) -> str:
    unused = ["-"] * 3
    return "\t".join([name, *(operands + unused)[:3], *(results + unused)[:4], why])


def row(name: str, function: Callable[..., Number], point: Point) -> str:
    operands = point if isinstance(point, tuple) else (point,)
    x = [mp.mpf(operand) for operand in operands]
    active = 1 if name in TAKES_INT else len(x)
    results = [cell(function(*x))] + [cell(partial(function, x, k)) for k in range(active)]
    return line(name, list(map(repr, operands)), results, "hard: from mpmath")


def convention(tag: str, text: str) -> str:
    (name, *operands), results = (half.split() for half in text.split(":"))
    return line(name, operands, results, f"{tag}: model-labelled")


def main() -> None:
    mp.mp.dps = 1000
    lines = ["op\ta\tb\tc\tvalue\td_a\td_b\td_c\twhy"]
    for name, (function, points) in CASES.items():
        lines += [row(name, function, point) for point in points]
    for tag, texts in CONVENTIONS.items():
        lines += [convention(tag, text) for text in re.split("[;\n]", texts.strip())]
    Path(__file__).with_name("more_edges.tsv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
