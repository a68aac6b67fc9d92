"""The workloads of view/workloads.h that step a field through time, in Dr.Jit.

Dr.Jit's adjoint of a gather adds atomically. So here it differentiates the arithmetic of one step,
and the steps are reversed by hand: one kernel each way, with the symmetric stencil as its own
transpose.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import drjit as dr
import numpy
from drjit.auto.ad import Float64, UInt32
from drjit_batch import Array, pullback
from view_data import WAVE_HALO, WAVE_WEIGHTS, Problem, wave_depth, wave_source

# The value, and the gradient for each input.
Results = tuple[Array, list[Array]]

# It takes the inputs and the tables.
Form = Callable[[list[Array], list[Array]], Results]

# The tables as NumPy arrays, and the forms by name.
Case = tuple[list[Any], dict[str, Form]]


@dataclass(frozen=True)
class Stepwise:
    """A form whose steps are frozen, but not its loop over them. A frozen function holds every
    array that it makes until it returns, which for the wave is six fields a step."""

    form: Form

    def __call__(self, inputs: list[Array], tables: list[Array]) -> Results:
        return self.form(inputs, tables)


def evaluated(*arrays: Array) -> tuple[Array, ...]:
    dr.eval(arrays)
    return arrays


def zeros(size: int) -> Array:
    """In memory, so that the first step shares the others' kernel."""
    return dr.opaque(Float64, 0, size)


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
) -> Form:
    """Takes steps of u = update(u, stencil of u, parameter). The value is scale times sum u^2."""

    def forward(u: Array, parameter: Array) -> Array:
        return evaluated(*update(u, stencil(u, weights), parameter))[0]

    def backward(u: Array, parameter: Array, *bars: Array) -> tuple[Array, ...]:
        """The next field's adjoint is that of its direct use, plus the stencil of another."""
        direct_bar, stencil_bar, parameter_bar = bars
        seed = direct_bar + stencil(stencil_bar, weights)
        direct_bar, stencil_bar, term = pullback(
            update, [u, stencil(u, weights), parameter], [seed]
        )[1]
        return evaluated(direct_bar, stencil_bar, parameter_bar + term)

    frozen_forward, frozen_backward = dr.freeze(forward), dr.freeze(backward)

    def form(inputs: list[Array], _: list[Array]) -> Results:
        u, parameter = inputs
        history = []
        for _step in range(steps):
            history.append(u)
            u = frozen_forward(u, parameter)
        bars = evaluated(2 * scale * u, zeros(dr.width(u)), zeros(dr.width(u)))
        while history:
            bars = frozen_backward(history.pop(), parameter, *bars)
        value, u_bar = evaluated(scale * dr.dot(u, u), bars[0] + stencil(bars[1], weights))
        return value, [u_bar, bars[2]]

    return form


def diffusion_case(problem: Problem) -> Case:
    n = problem.n

    def update(u: Array, curvature: Array, kappa: Array) -> list[Array]:
        index = dr.arange(UInt32, n * n)
        inside = is_inner(index // n, n) & is_inner(index % n, n)
        return [u + dr.select(inside, 0.1 * kappa * (1 + u * u) * curvature, 0)]

    form = evolve(update, {0: -4, 1: 1, n: 1}, problem.steps, 0.5)
    return [], {"reversed by hand": form, "reversed by hand, stepwise": Stepwise(form)}


def small_case(problem: Problem) -> Case:
    n = problem.n

    def update(u: Array, curvature: Array, r: Array) -> list[Array]:
        inside = is_inner(dr.arange(UInt32, n), n)
        return [u + dr.select(inside, 0.2 * curvature + 0.01 * r * u * (1 - u), 0)]

    return [], {"reversed by hand": evolve(update, {0: -2, 1: 1}, problem.steps, 1)}


def leapfrog(
    damping: Array, previous: Array, current: Array, curvature: Array, c: Array
) -> list[Array]:
    return [damping * (2 * current - damping * previous + c * curvature)]


def wave(n: int, steps: int) -> Form:
    """Only each step's Laplacian is stored, since the step is linear in the fields."""
    weights = {0: 3 * WAVE_WEIGHTS[0]} | {
        r * stride: WAVE_WEIGHTS[r] for r in range(1, WAVE_HALO + 1) for stride in (1, n, n * n)
    }

    def forward(
        damping: Array, c: Array, previous: Array, current: Array, source: Array
    ) -> tuple[Array, ...]:
        curvature = stencil(current, weights)
        (after,) = leapfrog(damping, previous, current, curvature, c)
        at_centre = dr.arange(UInt32, n**3) == (n // 2 * n + n // 2) * n + n // 2
        return evaluated(after + dr.select(at_centre, source, 0), curvature)

    def backward(damping: Array, c: Array, curvature: Array, *bars: Array) -> tuple[Array, ...]:
        previous_bar, current_bar, curvature_bar, c_bar = bars
        seed = current_bar + stencil(curvature_bar, weights)
        unused = dr.zeros(Float64, n**3)
        terms = pullback(partial(leapfrog, damping), [unused, unused, curvature, c], [seed])[1]
        return evaluated(terms[0], previous_bar + terms[1], terms[2], c_bar + terms[3])

    frozen_forward, frozen_backward = dr.freeze(forward), dr.freeze(backward)

    def form(inputs: list[Array], tables: list[Array]) -> Results:
        (c,), (receivers, damping, observed) = inputs, tables
        count = dr.width(receivers)
        previous, current, squares, history = zeros(n**3), zeros(n**3), zeros(count), []
        for step in range(steps):
            source = dr.opaque(Float64, wave_source(step))
            after, curvature = frozen_forward(damping, c, previous, current, source)
            previous, current = current, after
            places = dr.arange(UInt32, count) + dr.opaque(UInt32, step * count)
            misfit = dr.gather(Float64, current, receivers) - dr.gather(Float64, observed, places)
            misfit, squares = evaluated(misfit, squares + misfit * misfit)
            history.append((curvature, misfit))
        bars = tuple(zeros(n**3) for _ in range(4))
        while history:
            curvature, misfit = history.pop()
            dr.scatter_add(bars[1], 2 * misfit, receivers, mode=dr.ReduceMode.Direct)
            bars = frozen_backward(damping, c, curvature, *bars)
        return dr.sum(squares), [bars[3]]

    return form


def wave_case(problem: Problem) -> Case:
    """A damping of 0 near the faces keeps the field at 0 there."""
    places, _, damping, observed = problem.tables
    h, n = WAVE_HALO, problem.n
    receivers = (wave_depth(n) * n + places[:, 0]) * n + places[:, 1]
    masked = numpy.pad(damping.reshape(n, n, n)[h:-h, h:-h, h:-h], h)
    return [receivers, masked, observed], {
        "reversed by hand, stepwise": Stepwise(wave(n, problem.steps))
    }
