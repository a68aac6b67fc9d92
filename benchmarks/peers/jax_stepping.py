"""The workloads of view/workloads.h that step a field through time, in JAX."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy
from jax_form import Array, Form, differentiate
from view_data import WAVE_HALO, WAVE_WEIGHTS, Problem, wave_depth, wave_source


def step_sliced(u: Array, kappa: Array) -> Array:
    inside = u[1:-1, 1:-1]
    curvature = u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * inside
    return u + jnp.pad(0.1 * kappa[1:-1, 1:-1] * (1 + inside * inside) * curvature, 1)


def step_masked(u: Array, kappa: Array) -> Array:
    """Arrays of one shape throughout, and a kappa of 0 on the border."""
    wide = jnp.pad(u, 1)
    curvature = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, 2:] + wide[1:-1, :-2] - 4 * u
    return u + 0.1 * kappa * (1 + u * u) * curvature


def diffusion(u: Array, kappa: Array, steps: int, masked: bool, unroll: int) -> Array:
    """Each step is computed again on the way back, so that only u is stored."""
    step = jax.checkpoint(step_masked if masked else step_sliced, prevent_cse=False)
    if masked:
        kappa = jnp.pad(kappa[1:-1, 1:-1], 1)
    u, _ = jax.lax.scan(lambda u, _: (step(u, kappa), None), u, length=steps, unroll=unroll)
    return jnp.sum(u * u) / 2


def diffusion_forms(problem: Problem) -> list[Form]:
    def form(masked: bool, unroll: int) -> Form:
        name = f"{'masked' if masked else 'sliced'}, unroll {unroll}"
        return differentiate(
            name, partial(diffusion, steps=problem.steps, masked=masked, unroll=unroll)
        )

    return [
        form(masked=False, unroll=1),
        *(form(masked=True, unroll=unroll) for unroll in sorted({1, 2, 10, problem.steps})),
    ]


def diffusion_nested(u: Array, kappa: Array, lengths: tuple[int, ...]) -> Array:
    """Scans within scans, each of which keeps its own states and computes the inner ones again."""
    kappa = jnp.pad(kappa[1:-1, 1:-1], 1)

    def repeat(step: Callable[[Array], Array], length: int, u: Array) -> Array:
        recomputed = jax.checkpoint(step, prevent_cse=False)
        return jax.lax.scan(lambda u, _: (recomputed(u), None), u, length=length)[0]

    advance: Callable[[Array], Array] = partial(step_masked, kappa=kappa)
    for length in lengths:
        advance = partial(repeat, advance, length)
    return jnp.sum(jnp.square(advance(u))) / 2


def long_forms(problem: Problem) -> list[Form]:
    """The three lengths that keep the fewest fields: 20, 20 and 25 for 10,000 steps."""
    steps = problem.steps
    divisors = [k for k in range(1, steps + 1) if steps % k == 0]
    choices = [(a, b, steps // (a * b)) for a in divisors for b in divisors if steps % (a * b) == 0]
    lengths = min(choices, key=sum)
    return [differentiate(f"nested scans {lengths}", partial(diffusion_nested, lengths=lengths))]


def wave_laplacian(u: Array) -> Array:
    """Of the inner points, with zeros around them."""
    wide, h = jnp.pad(u, WAVE_HALO), WAVE_HALO

    def shifted(axis: int, offset: int) -> Array:
        corner = [h + offset * (k == axis) for k in range(3)]
        return jax.lax.slice(wide, corner, [start + len(u) for start in corner])

    return 3 * WAVE_WEIGHTS[0] * u + sum(
        WAVE_WEIGHTS[r] * sum(shifted(axis, r) + shifted(axis, -r) for axis in range(3))
        for r in range(1, h + 1)
    )


# The barrier makes XLA store the incoming adjoint, and not compute it again for each neighbour.
self_adjoint_laplacian = jax.custom_vjp(wave_laplacian)
self_adjoint_laplacian.defvjp(
    lambda u: (wave_laplacian(u), None),
    lambda _, adjoint: (wave_laplacian(jax.lax.optimization_barrier(adjoint)),),
)


def wave(
    c: Array, _: Array, *tables: Array, laplacian: Callable[[Array], Array], unroll: int
) -> Array:
    """The fields hold the inner points alone. Only each step's Laplacian is stored."""
    receivers, damping, observed, sources = tables
    h, n = WAVE_HALO, len(damping) + 2 * WAVE_HALO
    c = c.reshape(n, n, n)[h:-h, h:-h, h:-h]

    def step(fields: tuple[Array, Array], given: tuple[Array, Array]) -> tuple[Array, Array]:
        (previous, current), (source, expected) = fields, given
        middle = jnp.arange(h, n - h) == n // 2
        centre = middle[:, None, None] & middle[:, None] & middle
        after = damping * (2 * current - damping * previous + c * laplacian(current))
        after += jnp.where(centre, source, 0)
        heard = after[wave_depth(n) - h, :, :][receivers[:, 0] - h, receivers[:, 1] - h]
        return (current, after), jnp.sum(jnp.square(heard - expected))

    rest = jnp.zeros_like(c)
    return jnp.sum(jax.lax.scan(step, (rest, rest), (sources, observed), unroll=unroll)[1])


def wave_forms(problem: Problem) -> list[Form]:
    """Unrolling spares the copies with which a scan passes the fields on."""
    receivers, _, damping, observed = problem.tables
    h, n = WAVE_HALO, problem.n
    sources = numpy.array([wave_source(step) for step in range(problem.steps)])
    inner = damping.reshape(n, n, n)[h:-h, h:-h, h:-h]
    tables = jax.device_put((receivers, inner, observed, sources))
    choices = [
        ("automatic", wave_laplacian, 1),
        ("self-adjoint", self_adjoint_laplacian, 1),
        ("self-adjoint", self_adjoint_laplacian, 3),
    ]
    return [
        differentiate(
            f"{name}, unroll {unroll}", partial(wave, laplacian=laplacian, unroll=unroll), *tables
        )
        for name, laplacian, unroll in choices
    ]


def small(u: Array, r: Array, steps: int, unroll: int) -> Array:
    """Each step is computed again on the way back, so that only u is stored."""
    inside = jnp.pad(jnp.ones(len(u) - 2), 1)
    spread, rate = 0.2 * inside, 0.01 * inside * r

    @partial(jax.checkpoint, prevent_cse=False)
    def step(u: Array, _: None) -> tuple[Array, None]:
        wide = jnp.pad(u, 1)
        return u + spread * (wide[:-2] - 2 * u + wide[2:]) + rate * u * (1 - u), None

    return jnp.sum(jnp.square(jax.lax.scan(step, u, length=steps, unroll=unroll)[0]))


def small_forms(problem: Problem) -> list[Form]:
    return [
        differentiate(f"unroll {unroll}", partial(small, steps=problem.steps, unroll=unroll))
        for unroll in (1, 4, 20)
    ]
