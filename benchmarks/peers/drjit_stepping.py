"""The workloads of view/workloads.h that step a field through time, in Dr.Jit.

Dr.Jit's adjoint of a gather adds atomically. So here it differentiates the arithmetic of one step,
and the steps are reversed by hand: one kernel each way, with the symmetric stencil as its own
transpose.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import drjit as dr
import numpy
from drjit.auto.ad import Float64, UInt32
from drjit_batch import Array, pullback
from view_data import WAVE_HALO, WAVE_WEIGHTS, Problem, wave_depth, wave_source

# The value, and the gradient for each input.
Results = tuple[Array, list[Array]]

# The tables as NumPy arrays, and the forms by name.
Case = tuple[list[Any], dict[str, Callable[[list[Array], list[Array]], Results]]]


def stencil(u: Array, weights: dict[int, float]) -> Array:
    """A symmetric stencil on a flat array with zeros beyond its ends. `weights` is by distance."""
    size = dr.width(u)
    index = dr.arange(UInt32, size)
    total = weights[0] * u
    for distance, weight in weights.items():
        if distance:
            before = dr.gather(Float64, u, index - distance, index >= distance)
            after = dr.gather(Float64, u, index + distance, index < size - distance)
            total = dr.fma(weight, before + after, total)
    return total


def is_inner(coordinate: Array, n: int) -> Array:
    return (coordinate > 0) & (coordinate < n - 1)


def evolve(
    update: Callable[[Array, Array, Array], list[Array]],
    weights: dict[int, float],
    steps: int,
    scale: float,
    inputs: list[Array],
    _: list[Array],
) -> Results:
    """Takes steps of u = update(u, stencil of u, parameter). The value is scale times sum u^2."""
    u, parameter = inputs
    history = []
    for _step in range(steps):
        history.append(u)
        (u,) = update(u, stencil(u, weights), parameter)
        dr.eval(u)
    value, u_bar = scale * dr.dot(u, u), 2 * scale * u
    parameter_bar = dr.zeros(Float64, dr.width(u))
    while history:
        u = history.pop()
        u_bar, stencil_bar, term = pullback(update, [u, stencil(u, weights), parameter], [u_bar])[1]
        parameter_bar += term
        dr.eval(u_bar, stencil_bar, parameter_bar)
        u_bar += stencil(stencil_bar, weights)
    return value, [u_bar, parameter_bar]


def diffusion_case(problem: Problem) -> Case:
    n = problem.n

    def update(u: Array, curvature: Array, kappa: Array) -> list[Array]:
        index = dr.arange(UInt32, n * n)
        inside = is_inner(index // n, n) & is_inner(index % n, n)
        return [u + dr.select(inside, 0.1 * kappa * (1 + u * u) * curvature, 0)]

    return [], {
        "reversed by hand": partial(evolve, update, {0: -4, 1: 1, n: 1}, problem.steps, 0.5)
    }


def small_case(problem: Problem) -> Case:
    def update(u: Array, curvature: Array, r: Array) -> list[Array]:
        inside = is_inner(dr.arange(UInt32, problem.n), problem.n)
        return [u + dr.select(inside, 0.2 * curvature + 0.01 * r * u * (1 - u), 0)]

    return [], {"reversed by hand": partial(evolve, update, {0: -2, 1: 1}, problem.steps, 1)}


def wave(n: int, steps: int, inputs: list[Array], tables: list[Array]) -> Results:
    """Only each step's Laplacian is stored, since the step is linear in the fields."""
    (c,), (receivers, damping, observed) = inputs, tables
    weights = {0: 3 * WAVE_WEIGHTS[0]} | {
        r * stride: WAVE_WEIGHTS[r] for r in range(1, WAVE_HALO + 1) for stride in (1, n, n * n)
    }

    def update(previous: Array, current: Array, curvature: Array, c: Array) -> list[Array]:
        return [damping * (2 * current - damping * previous + c * curvature)]

    def zeros() -> Array:
        """In memory, so that the first steps share the others' kernel."""
        return dr.opaque(Float64, 0, n**3)

    at_centre = dr.arange(UInt32, n**3) == (n // 2 * n + n // 2) * n + n // 2
    listeners = dr.width(receivers)
    previous, current, history = zeros(), zeros(), []
    squares = dr.opaque(Float64, 0, listeners)
    for step in range(steps):
        curvature = stencil(current, weights)
        source = dr.select(at_centre, dr.opaque(Float64, wave_source(step)), 0)
        previous, current = current, update(previous, current, curvature, c)[0] + source
        dr.eval(current, curvature)
        places = dr.arange(UInt32, listeners) + dr.opaque(UInt32, step * listeners)
        misfit = dr.gather(Float64, current, receivers) - dr.gather(Float64, observed, places)
        squares += misfit * misfit
        dr.eval(misfit, squares)
        history.append((curvature, misfit))

    previous_bar, current_bar, curvature_bar, c_bar = (zeros() for _ in range(4))
    while history:
        curvature, misfit = history.pop()
        dr.scatter_add(current_bar, 2 * misfit, receivers, mode=dr.ReduceMode.Direct)
        seed = current_bar + stencil(curvature_bar, weights)
        bars = pullback(update, [previous, current, curvature, c], [seed])[1]
        previous_bar, current_bar = bars[0], previous_bar + bars[1]
        curvature_bar, c_bar = bars[2], c_bar + bars[3]
        dr.eval(previous_bar, current_bar, curvature_bar, c_bar)
    return dr.sum(squares), [c_bar]


def wave_case(problem: Problem) -> Case:
    """A damping of 0 near the faces keeps the field at 0 there."""
    places, _, damping, observed = problem.tables
    h, n = WAVE_HALO, problem.n
    receivers = (wave_depth(n) * n + places[:, 0]) * n + places[:, 1]
    masked = numpy.pad(damping.reshape(n, n, n)[h:-h, h:-h, h:-h], h)
    return [receivers, masked, observed], {"reversed by hand": partial(wave, n, problem.steps)}
