"""The cases of control/family.h in CasADi."""

from typing import Any

import casadi

STEP, CART, POLE, LENGTH, GRAVITY = 0.02, 1.0, 0.3, 0.5, 9.81


def callback(intervals: int, hessian: bool) -> Any:
    def rates(x: Any, force: Any) -> Any:
        s, c = casadi.sin(x[1]), casadi.cos(x[1])
        pull = LENGTH * (x[3] * x[3]) + GRAVITY * c
        push = (force + POLE * s * pull) / (CART + POLE * (s * s))
        return casadi.vertcat(x[2], x[3], push, (c * push + GRAVITY * s) / -LENGTH)

    start = casadi.SX.sym("start", 5)
    stage = end = start[:4]
    for reach, weight in ((0.5, 1 / 6), (0.5, 1 / 3), (1, 1 / 3), (0, 1 / 6)):
        rate = rates(stage, start[4])
        stage, end = start[:4] + reach * STEP * rate, end + weight * STEP * rate
    step = casadi.Function("step", [start], [end, STEP * start[4] ** 2])
    w, multipliers = casadi.SX.sym("w", 5 * intervals), casadi.SX.sym("l", 4 * intervals)
    ends, costs = step.map(intervals)(casadi.reshape(w, 5, intervals))
    if hessian:
        lagrangian = casadi.sum2(costs) + casadi.dot(multipliers, casadi.vec(ends))
        matrix = casadi.tril(casadi.hessian(lagrangian, w)[0])
    else:
        matrix = casadi.jacobian(casadi.vec(ends), w)
    return casadi.Function("callback", [w, multipliers], [matrix], {"cse": True})
