"""The workloads of workloads/stepped.h in JAX.

Each list of forms starts with one that compiles quickly. The draws are part of the work: JAX runs
the library's generator, which XLA fuses as it does JAX's own.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy
import philox
from jax_batch import Mode, Step, forward, heston_paths, reverse, reverse_summed_last, scan
from jax_form import Array, Form

# A row of a table for each asset, and positions in it for each asset and path, to the volatilities.
Lookup = Callable[[Array, Array], Array]


def normals(pairs: Array, items: int) -> tuple[Array, Array]:
    """The even and the odd draws, with a row for each of the pairs and a column for each item."""

    def multiply(x: Array, factor: int) -> tuple[Array, Array]:
        product = x.astype(jnp.uint64) * numpy.uint64(factor)
        return (product >> 32).astype(jnp.uint32), product.astype(jnp.uint32)

    def uniform(low: Array, high: Array) -> Array:
        bits = high.astype(jnp.uint64) << 20 | (low >> 12).astype(jnp.uint64)
        return (bits.astype(jnp.int64) + 0.5) * 2.0**-52

    # The barrier keeps XLA from making the draws once, while it compiles.
    item = jax.lax.optimization_barrier(jnp.arange(items, dtype=jnp.uint32))
    counter = item, numpy.uint32(0), pairs.astype(jnp.uint32)[:, None], numpy.uint32(philox.NORMAL)
    a, b, c, d = philox.philox(counter, multiply, numpy.uint32)
    radius, angle = jnp.sqrt(-2 * jnp.log(uniform(a, b))), 2 * jnp.pi * uniform(c, d)
    return radius * jnp.cos(angle), radius * jnp.sin(angle)


def heston_long(p: Array, z: Array, steps: int, block: int, unroll: int) -> Array:
    """Makes the draws of `block` steps at once, and scans them. If they are made in the steps
    themselves, XLA may repeat them in each kernel that uses them. `z` has no rows: it only gives
    the number of items."""
    items = z.shape[1]

    def walk(advance: Step, start: Array) -> Array:
        def take_block(state: Array, pairs: Array) -> Array:
            draws = normals(pairs, items)
            if len(pairs) == unroll:
                return advance(state, draws)
            return scan(advance, state, [half.reshape(-1, unroll, items) for half in draws])

        return scan(take_block, start, jnp.arange(steps).reshape(-1, min(block, steps)))[0]

    return heston_paths(p, items, steps, walk)


def gathered(rows: Array, position: Array) -> Array:
    """Loads the two ends of each cell. Its adjoint is a scatter."""
    cell = jnp.minimum(position.astype(jnp.int32), 28)
    take = partial(jnp.take_along_axis, rows, axis=1, mode="promise_in_bounds")
    low, high = take(cell), take(cell + 1)
    return low + (position - cell) * (high - low)


def dense(rows: Array, position: Array) -> Array:
    """Gives every knot a weight, which is 0 for all but two. Its adjoint is a sum."""
    cell = jnp.minimum(jnp.floor(position), 28)[:, None]
    knots, high = jnp.arange(30.0)[:, None], position[:, None] - cell
    weights = jnp.where(knots == cell, 1 - high, jnp.where(knots == cell + 1, high, 0))
    return jnp.sum(weights * rows[:, :, None], axis=1)


def note_value(rate: Array, observed: Array) -> Array:
    """From the log prices by observation, asset and path."""
    alive, value = 1, 0
    for j, x in enumerate(jnp.unstack(observed)):
        t, worst = (j + 1) / 4, jnp.exp(x.min(axis=0))
        called = alive * jax.nn.sigmoid(100 * (worst - 1))
        value += called * jnp.exp(-rate * t) * (1 + 0.08 * t)
        alive -= called
    safe = jax.nn.sigmoid(100 * (worst - 0.6))
    return value + alive * jnp.exp(-3 * rate) * (safe + (1 - safe) * worst)


def autocall(column: Array, z: Array, steps: int, lookup: Lookup) -> Array:
    """All the draws are made first, so that the way back need not make them again."""
    p, items, dt = column[:, 0], z.shape[1], 3 / steps
    rate, tables = p[6], p[7:].reshape(3, 8, 30)
    l11 = jnp.sqrt(1 - p[3] ** 2)
    l21 = (p[5] - p[3] * p[4]) / l11
    l22 = jnp.sqrt(1 - p[4] ** 2 - l21**2)
    time, late = numpy.divmod(7 * numpy.arange(steps), steps)
    rows = tables[:, time] + (late / steps)[:, None] * (tables[:, time + 1] - tables[:, time])

    def step(x: Array, inputs: Array) -> Array:
        row, (z0, z1, z2) = inputs
        volatility = lookup(row, jnp.clip((x + 1.5) * (29 / 3), 0, 29))
        shocks = jnp.stack([z0, p[3] * z0 + l11 * z1, p[4] * z0 + l21 * z1 + l22 * z2])
        return x + (rate - 0.5 * volatility**2) * dt + volatility * dt**0.5 * shocks, None

    def period(x: Array, inputs: Array) -> Array:
        x, _ = scan(step, x, inputs)
        return x, x

    draws = jnp.stack(normals(jnp.arange(3 * steps // 2), items), axis=1)
    inputs = rows.swapaxes(0, 1).reshape(12, -1, 3, 30), draws.reshape(12, -1, 3, items)
    start = jnp.broadcast_to(jnp.log(p[:3, None]), (3, items))
    return note_value(rate, jax.lax.scan(period, start, inputs)[1])


def force_by_products(weights: Array, state: Array) -> Array:
    """Each layer is a matrix product."""
    units = weights[:96, 0].reshape(16, 6)
    return weights[96] + units[:, 5] @ jnp.tanh(units[:, :4] @ jnp.stack(state) + units[:, 4:5])


def force_by_elements(weights: Array, state: Array) -> Array:
    """Each layer is arithmetic on elements and a sum, which XLA can fuse."""
    *inputs, bias, output = jnp.unstack(weights[:96].reshape(16, 6, -1), axis=1)
    hidden = jnp.tanh(sum(w * y for w, y in zip(inputs, state, strict=True)) + bias)
    return weights[96] + jnp.sum(output * hidden, axis=0)


def rollout(
    weights: Array,
    first: Array,
    steps: int,
    force: Callable[[Array, Array], Array],
    recompute: bool,
) -> Array:
    def step(state: Array, _: None) -> Array:
        x, v, angle, spin, cost = state
        s, c = jnp.sin(angle), jnp.cos(angle)
        push = force(weights, state[:4]) + 0.1 * s * (0.5 * spin**2 + 9.81 * c)
        a = push / (1 + 0.1 * s**2)
        v, spin = v + 0.01 * a, spin + 0.02 * (-9.81 * s - a * c)
        x, angle = x + 0.01 * v, angle + 0.01 * spin
        return (x, v, angle, spin, cost + x**2 + angle**2), None

    body = jax.checkpoint(step, prevent_cse=False) if recompute else step
    return jax.lax.scan(body, (*first, jnp.zeros_like(first[0])), length=steps)[0][4]


def adaptive(first: Array, mu: Array, unroll: int) -> Array:
    """All items step until the last has finished. At time 5 a step has size 0."""

    def steps(state: Array) -> Array:
        a, b, t, h = state
        for _ in range(unroll):
            h = jnp.minimum(h, 5 - t)
            p = 3 * mu * b * (1 - a * a) - a
            a1, b1 = a + h * b, b + h * p
            q = 3 * mu * b1 * (1 - a1 * a1) - a1
            error = h * (jnp.abs(b1 - b) + jnp.abs(q - p))
            taken = jnp.where(error < 0.01, h, 0)
            a, b, t = a + 0.5 * taken * (b + b1), b + 0.5 * taken * (p + q), t + taken
            h *= jnp.minimum(2, 0.09 * jax.lax.rsqrt(error + 1e-30))
        return a, b, t, h

    zero = jnp.zeros_like(first)
    start = first, zero, zero, zero + 0.05
    return jax.lax.while_loop(lambda state: jnp.any(state[2] < 5), steps, start)[0]


def adaptive_form(unroll: int) -> Form:
    """JAX has no reverse mode for a while_loop. Forward mode needs two tangents, and no bound."""

    def both(_: Array, columns: Array) -> tuple[Array, Array, Array]:
        def along(direction: Array) -> Array:
            tangents = tuple(jnp.full_like(columns[0], entry) for entry in direction)
            return jax.jvp(partial(adaptive, unroll=unroll), columns, tangents)

        values, gradient = jax.vmap(along, out_axes=(None, 0))(jnp.eye(2))
        return values, None, gradient

    return Form(f"forward, unroll {unroll}", both, "columns")


def forms(steps: int) -> dict[str, list[Form]]:
    def form(name: str, mode: Mode, paths: Callable[..., Array], **settings: object) -> Form:
        function = partial(mode, partial(paths, steps=steps, **settings))
        return Form(f"{mode.__name__}, {name}", function, "left")

    return {
        "autocall": [
            form("gathered", reverse, autocall, lookup=gathered),
            form("dense", reverse, autocall, lookup=dense),
        ],
        "heston-long": [
            form("blocks, unroll 4", forward, heston_long, block=64, unroll=4),
            form("blocks, unroll 8", reverse_summed_last, heston_long, block=64, unroll=8),
            form("fused, unroll 8", forward, heston_long, block=8, unroll=8),
        ],
        "rollout": [
            form("products", reverse, rollout, force=force_by_products, recompute=True),
            form("elements", reverse, rollout, force=force_by_elements, recompute=True),
            form("products, stored", reverse, rollout, force=force_by_products, recompute=False),
        ],
        "adaptive": [adaptive_form(1), adaptive_form(2), adaptive_form(4)],
    }
