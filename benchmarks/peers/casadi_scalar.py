"""The cases of scalar/family.h in CasADi, which builds a graph once and records nothing.

As its manual advises, small pieces are SX functions, and MX joins them with maps and folds.
"""

from typing import Any

import casadi
import numpy
from casadi import MX, SX, Function

ODE_OUTPUT = 10

# A function of fewer operations is expanded into one SX graph, which the VM runs fastest.
EXPANDED_OPERATIONS = 100_000


def llsq(x: Any, n: int) -> Any:
    coefficients, t = SX.sym("x", x.numel()), SX.sym("t")
    residual, power = casadi.sign(t), 1
    for coefficient in casadi.vertsplit(coefficients):
        residual, power = residual - coefficient * power, power * t
    square = Function("square", [coefficients, t], [residual * residual])
    points = -1 + 2 * numpy.arange(n)[None] / (n - 1)
    return square.map("squares", "serial", n, [0], [0])(x, points) / 2


def ode(x: Any, steps: int) -> Any:
    h, y, factors = 2 / steps, MX.sym("y", x.numel()), MX.sym("x", x.numel())

    def slope(at: Any) -> Any:
        return factors * casadi.vertcat(1, at[:-1])

    a = slope(y)
    b = slope(y + h / 2 * a)
    c = slope(y + h / 2 * b)
    d = slope(y + h * c)
    step = Function("step", [y, factors], [y + h / 6 * (a + 2 * (b + c) + d)])
    return step.fold(steps)(numpy.zeros(x.numel()), x)[ODE_OUTPUT]


def det(order: int) -> Any:
    """A function of a matrix, whose first column is expanded."""
    matrix = (SX if order <= 6 else MX).sym("matrix", order, order)
    if order == 1:
        return Function("det1", [matrix], [matrix])
    minors = [matrix[[i for i in range(order) if i != k], 1:] for k in range(order)]
    cofactors = det(order - 1).map(order)(casadi.horzcat(*minors))
    signs = (-1.0) ** numpy.arange(order)
    return Function(f"det{order}", [matrix], [cofactors @ (signs * matrix[:, 0])])


def libor(p: Any, z: Any) -> Any:
    settled, live = [], p[:80]
    for n in range(40):
        settled.append(live[0])
        live, volatility = live[1:], p[80 : 159 - n]
        c = 0.25 * volatility
        u = casadi.cumsum(c * live / (1 + 0.25 * live))
        live *= casadi.exp(c * u + 0.5 * volatility * (z[n] - c))
    bond, annuity, value = 1, 0, 0
    for k, rate in enumerate(casadi.vertsplit(live), 1):
        bond /= 1 + 0.25 * rate
        annuity += 0.25 * bond
        if k in (4, 8, 20, 28, 40):
            value += sum(100 * casadi.fmax(1 - bond - r * annuity, 0) for r in (0.045, 0.05, 0.055))
    for rate in settled:
        value /= 1 + 0.25 * rate
    return value


def gradient(workload: str, widths: list[int], n: int, steps: int, expand: bool) -> Any:
    """From the two inputs to the value and the gradient."""
    x, z = MX.sym("x", widths[0]), MX.sym("z", widths[1])
    if workload == "llsq":
        y, operations = llsq(x, n), 2 * widths[0] * n
    elif workload == "ode":
        y, operations = ode(x, steps), 16 * n * steps
    elif workload == "det":
        y, operations = det(n)(x.reshape((n, n))), 4 * numpy.prod(range(1, n + 1))
    else:
        y, operations = libor(x, z), 30_000
    if expand and operations < EXPANDED_OPERATIONS:
        function = Function("value", [x, z], [y]).expand()
        x, z = function.sx_in()
        y = function(x, z)
    return Function("both", [x, z], [y, casadi.densify(casadi.gradient(y, x))])
