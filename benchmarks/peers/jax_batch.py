"""The workloads of workloads/batch.h in JAX.

Each list of forms starts with one that compiles quickly. The paths of heston and libor
are scanned in time, so they take the left layout: the right one only adds a transposition.
"""

from collections.abc import Callable
from functools import partial
from itertools import combinations

import jax
import jax.numpy as jnp
import numpy
from jax_form import Array, Form, Layout

# The values of all paths, from parameters and normals that have a column per path.
Paths = Callable[[Array, Array], Array]
Mode = Callable[[Paths, Array, Array], tuple[Array, Array, Array]]
# A state and a row, to the next state and an output, as jax.lax.scan wants.
Step = Callable[[Array, Array], Array]
# Takes heston's first state to its last, by a step whose row is a few even and a few odd normals.
Walk = Callable[[Step, Array], Array]
# Rates, their volatilities and some steps' normals, to the rates after those steps.
Stage = Callable[[Array, Array, Array], Array]


def per_item(name: str, function: Callable[[Array], Array], layout: Layout) -> Form:
    """The gradient of one item's function, mapped over the items."""
    axis = 1 if layout == "left" else 0
    mapped = jax.vmap(jax.value_and_grad(function), in_axes=axis, out_axes=(0, axis))

    def both(_: Array, x: Array) -> tuple[Array, Array, Array]:
        values, gradients = mapped(x)
        return values, None, gradients

    return Form(f"{name}, {layout}", both, layout)


def on_scalars(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    """Splits the vector once. Each x[k] would have a whole vector as its gradient."""
    return lambda x: function(jnp.unstack(x))


def black_scholes(x: Array) -> Array:
    spot, strike, maturity, rate, sigma = x
    spread = sigma * jnp.sqrt(maturity)
    d = (jnp.log(spot / strike) + (rate + 0.5 * sigma * sigma) * maturity) / spread

    def cdf(t: Array) -> Array:
        return 0.5 * jax.lax.erfc(-(0.5**0.5) * t)

    return spot * cdf(d) - strike * jnp.exp(-rate * maturity) * cdf(d - spread)


def pair_energy(squared_distance: Array) -> Array:
    s = 1 / squared_distance**3
    return 4 * s * (s - 1)


def lj13_unrolled(x: Array) -> Array:
    return sum(
        pair_energy((x[i] - x[j]) ** 2 + (x[i + 1] - x[j + 1]) ** 2 + (x[i + 2] - x[j + 2]) ** 2)
        for i, j in combinations(range(0, 39, 3), 2)
    )


def lj13_by_atom(x: Array) -> Array:
    axes = jnp.unstack(x.reshape(13, 3), axis=1)
    return sum(
        pair_energy(sum((axis[i + 1 :] - axis[i]) ** 2 for axis in axes)).sum() for i in range(12)
    )


def lj13_dense(x: Array) -> Array:
    upper = numpy.triu(numpy.ones((13, 13), bool), 1)
    axes = jnp.unstack(x.reshape(13, 3), axis=1)
    squares = sum((axis[:, None] - axis) ** 2 for axis in axes)
    return jnp.sum(jnp.where(upper, pair_energy(jnp.where(upper, squares, 1)), 0))


def reverse(paths: Paths, p: Array, z: Array) -> tuple[Array, Array, Array]:
    """The parameters' adjoints are summed over the items wherever they arise."""
    values, pullback = jax.vjp(lambda p: paths(p[:, None], z), p)
    return values, pullback(jnp.ones_like(values))[0], None


def reverse_summed_last(paths: Paths, p: Array, z: Array) -> tuple[Array, Array, Array]:
    """Each item has its own copy of the parameters, and of their adjoints."""
    copies = jnp.broadcast_to(p[:, None], (len(p), z.shape[1]))
    values, pullback = jax.vjp(lambda p: paths(p, z), copies)
    return values, pullback(jnp.ones_like(values))[0].sum(axis=1), None


def forward(paths: Paths, p: Array, z: Array) -> tuple[Array, Array, Array]:
    """With few parameters, forward mode may win: it stores nothing."""

    def total(p: Array) -> tuple[Array, Array]:
        values = paths(p[:, None], z)
        return values.sum(), values

    gradient, values = jax.jacfwd(total, has_aux=True)(p)
    return values, gradient, None


def scan(step: Step, start: Array, rows: Array) -> Array:
    """Each step is computed again on the way back, which is cheaper than storing it."""
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), start, rows)


def heston_paths(p: Array, items: int, steps: int, walk: Walk) -> Array:
    spot, variance, kappa, theta, xi, rho, rate = jnp.unstack(p)
    dt, rho_bar = 1 / steps, jnp.sqrt(1 - rho * rho)

    def advance(state: Array, normals: Array) -> Array:
        x, v = state
        for z0, z1 in zip(*normals, strict=True):
            w = jnp.maximum(v, 1e-8)
            s = jnp.sqrt(w * dt)
            x += (rate - 0.5 * w) * dt + s * z0
            v += kappa * (theta - w) * dt + xi * s * (rho * z0 + rho_bar * z1)
        return (x, v), None

    start = jnp.broadcast_to(jnp.log(spot), items), jnp.broadcast_to(variance, items)
    x, _ = walk(advance, start)
    return jnp.exp(-rate) * jnp.maximum(jnp.exp(x) - 100, 0)


def heston(p: Array, z: Array, unroll: int) -> Array:
    def walk(advance: Step, start: Array) -> Array:
        def step(state: Array, block: Array) -> Array:
            rows = [block[k] for k in range(2 * unroll)]
            return advance(state, (rows[::2], rows[1::2]))

        return scan(step, start, z.reshape(-1, 2 * unroll, z.shape[1]))[0]

    return heston_paths(p, z.shape[1], 128, walk)


def swaption_portfolio(rates: Array) -> Array:
    def quarter(state: Array, row: Array) -> Array:
        (bond, annuity, value, growth), (early, late, notional) = state, row
        bond /= 1 + 0.25 * late
        annuity += 0.25 * bond
        swaps = sum(jnp.maximum(1 - bond - strike * annuity, 0) for strike in (0.045, 0.05, 0.055))
        return (bond, annuity, value + notional * swaps, growth * (1 + 0.25 * early)), None

    one, zero = jnp.ones_like(rates[0]), jnp.zeros_like(rates[0])
    notionals = 100.0 * numpy.isin(range(1, 41), (4, 8, 20, 28, 40))
    (_, _, value, growth), _ = scan(
        quarter, (one, zero, zero, one), (rates[:40], rates[40:], notionals)
    )
    return value / growth


def drift_term(rate: Array, volatility: Array) -> Array:
    return 0.25 * volatility * rate / (1 + 0.25 * rate)


def moved(rate: Array, volatility: Array, u: Array, normal: Array) -> Array:
    c = 0.25 * volatility
    return rate * jnp.exp(c * u + 0.5 * volatility * (normal - c))


def libor_in_stages(p: Array, z: Array, stage: Stage, stages: int) -> Array:
    """A stage takes the rates that still move, nearest first, through its steps."""
    rates = jnp.broadcast_to(p[:80], (80, z.shape[1]))
    settled, live = [rates[:1]], rates[1:]
    for normals in jnp.split(z, stages):
        live = stage(live, p[80 : 80 + len(live)], normals)
        settled.append(live[: len(normals)])
        live = live[len(normals) :]
    return swaption_portfolio(jnp.concatenate([*settled, live]))


def prefix_stage(prefix: Callable[[Array], Array]) -> Stage:
    """A scan over the steps. Each drops the nearest rate, so that the others line up with
    their volatilities, and pads with a rate of 0, which stays 0."""

    def stage(rates: Array, volatilities: Array, normals: Array) -> Array:
        def step(live: Array, normal: Array) -> Array:
            live = moved(live, volatilities, prefix(drift_term(live, volatilities)), normal)
            return jnp.pad(live[1:], ((0, 1), (0, 0))), live[0]

        live, settled = scan(step, rates, normals)
        return jnp.concatenate([settled, live[: -len(normals)]])

    return stage


def unrolled_rates_stage(rates: Array, volatilities: Array, normals: Array) -> Array:
    """As prefix_stage, with an array for each rate."""
    separate = jnp.unstack(volatilities)

    def step(live: Array, normal: Array) -> Array:
        u, after = 0.0, []
        for rate, volatility in zip(live, separate, strict=True):
            u += drift_term(rate, volatility)
            after.append(moved(rate, volatility, u, normal))
        return (*after[1:], jnp.zeros_like(normal)), after[0]

    live, settled = scan(step, tuple(jnp.unstack(rates)), normals)
    return jnp.concatenate([settled, jnp.stack(live[: -len(normals)])])


def unrolled_steps_stage(rates: Array, volatilities: Array, normals: Array) -> Array:
    """A scan over the rates, which takes each through all the steps. The state is each
    step's u and volatility; a volatility of 0 leaves a settled rate alone."""

    def advance(state: Array, row: Array) -> Array:
        rate, newest = row
        window, sums = (newest, *state[1][:-1]), []
        for u, volatility, normal in zip(state[0], window, normals, strict=True):
            sums.append(u + drift_term(rate, volatility))
            rate = moved(rate, volatility, sums[-1], normal)
        return (tuple(sums), window), rate

    start = tuple((jnp.zeros_like(array[0]),) * len(normals) for array in (rates, volatilities))
    return scan(advance, start, (rates, volatilities))[1]


def heston_form(mode: Mode, unroll: int) -> Form:
    paths = partial(heston, unroll=unroll)
    return Form(f"{mode.__name__}, unroll {unroll}", partial(mode, paths), "left")


def libor_form(name: str, mode: Mode, stage: Stage, stages: int) -> Form:
    paths = partial(libor_in_stages, stage=stage, stages=stages)
    return Form(f"{mode.__name__}, {name}", partial(mode, paths), "left")


FORMS: dict[str, list[Form]] = {
    "black_scholes": [
        per_item("vmap", black_scholes, "columns"),
        per_item("vmap", on_scalars(black_scholes), "left"),
        per_item("vmap", on_scalars(black_scholes), "right"),
    ],
    "lj13": [
        per_item("dense", lj13_dense, "right"),
        per_item("by atom", lj13_by_atom, "left"),
        per_item("unrolled", on_scalars(lj13_unrolled), "left"),
        per_item("unrolled", lj13_unrolled, "columns"),
    ],
    "heston": [
        heston_form(reverse_summed_last, 4),
        heston_form(reverse_summed_last, 8),
        heston_form(reverse_summed_last, 16),
        heston_form(forward, 8),
    ],
    "libor": [
        libor_form("cumsum", reverse, prefix_stage(partial(jnp.cumsum, axis=0)), 4),
        libor_form("matmul", reverse, prefix_stage(lambda terms: jnp.tri(len(terms)) @ terms), 4),
        libor_form("unrolled rates", reverse_summed_last, unrolled_rates_stage, 1),
        libor_form("unrolled steps", reverse_summed_last, unrolled_steps_stage, 4),
    ],
}
