"""The workloads of workloads/stepped.h in Dr.Jit, in forms like those of drjit_batch.py.

Dr.Jit differentiates one step. Around it are symbolic loops that we reversed by hand, or that carry
tangents. The draws are part of the work: Dr.Jit runs the library's generator.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import drjit as dr
import philox
from drjit.auto.ad import Float64, UInt32, UInt64
from drjit_batch import (
    Array,
    Form,
    Paths,
    Results,
    heston_payoff,
    heston_reversed_paths,
    heston_start,
    heston_step,
    pullback,
    summed,
)


def pushforward(
    function: Callable[..., Sequence[Array]], inputs: Sequence[Array], tangents: Sequence[Any]
) -> list[Array]:
    """The tangents of the function's outputs, by Dr.Jit's forward mode. None stands for 0."""
    inputs = [Float64(dr.detach(x)) for x in inputs]
    seeded = [(x, t) for x, t in zip(inputs, tangents, strict=True) if t is not None]
    dr.enable_grad([x for x, _ in seeded])
    outputs = function(*inputs)
    for x, tangent in seeded:
        dr.set_grad(x, tangent)
        dr.enqueue(dr.ADMode.Forward, x)
    dr.traverse(dr.ADMode.Forward, flags=dr.ADFlag.ClearEdges)
    return [dr.grad(y) for y in outputs]


def normals(item: Array, pair: Array) -> tuple[Array, Array]:
    """The even and the odd draw of the pair."""

    def multiply(x: Array, factor: int) -> tuple[Array, Array]:
        product = dr.mul_wide(x, UInt32(factor))
        return UInt32(product >> 32), UInt32(product)

    def uniform(low: Array, high: Array) -> Array:
        bits = UInt64(high) << 20 | UInt64(low >> 12) | UInt64(0x3FF << 52)
        return dr.reinterpret_array(Float64, bits) - (1 - 2**-53)

    a, b, c, d = philox.philox((item, UInt32(0), pair, UInt32(philox.NORMAL)), multiply, UInt32)
    sine, cosine = dr.sincos(2 * dr.pi * uniform(c, d))
    radius = dr.sqrt(-2 * dr.log(uniform(a, b)))
    return radius * cosine, radius * sine


def added(totals: Sequence[Array], terms: Sequence[Array]) -> list[Array]:
    return [total + term for total, term in zip(totals, terms, strict=True)]


def heston_long_forward(items: int, steps: int, p: Array, _: Any) -> Results:
    """Carries the tangents of the log price and the variance, for each parameter."""
    paths = Paths(p, items)
    parameters = [paths.parameter(k) for k in range(7)]
    x, v, *rest = heston_start(*parameters)

    def unit(k: int) -> list[Any]:
        return [1 if j == k else None for j in range(7)]

    # The entries of heston_start's outputs that each parameter reaches, apart from the state's.
    reached = [(), (), (2,), (3,), (4,), (5, 6), (7,)]
    starts = [pushforward(heston_start, parameters, unit(k)) for k in range(7)]
    directions = [
        [starts[k][j] if j in reached[k] else None for j in range(2, 8)] for k in range(7)
    ]

    def advance(k: Array, x: Array, v: Array, tangents: list[list[Array]]) -> Any:
        step = partial(heston_step, 1 / steps, normals(paths.item, k))
        return *step(x, v, *rest), [
            pushforward(step, [x, v, *rest], [*tangent, *direction])
            for tangent, direction in zip(tangents, directions, strict=True)
        ]

    x, _, tangents = paths.repeat(steps, advance, x, v, [start[:2] for start in starts])
    (values,), (x_bar, rate_bar) = pullback(heston_payoff, [x, rest[-1]], [1])
    gradient = [x_bar * tangent[0] for tangent in tangents]
    gradient[6] += rate_bar
    return summed(values, gradient, atomic=False)


def autocall_start(*p: Array) -> list[Array]:
    """The log prices, the rate, and the Cholesky factor of the correlations but for its first 1."""
    l11 = dr.sqrt(1 - p[3] * p[3])
    l21 = (p[5] - p[3] * p[4]) / l11
    l22 = dr.sqrt(1 - p[4] * p[4] - l21 * l21)
    return [*map(dr.log, p[:3]), p[6], p[3], l11, p[4], l21, l22]


def autocall_position(x: Array) -> Array:
    """dr.clip needs an instruction that LLVM 15 lacks on x86."""
    return dr.fmin(dr.fmax((x + 1.5) * (29 / 3), 0), 29)


def autocall_step(
    dt: float, z: Sequence[Array], cells: Sequence[Array], *inputs: Array
) -> list[Array]:
    """The inputs are what autocall_start gives, and then the two ends of each asset's cell."""
    rate, l10, l11, l20, l21, l22, *ends = inputs[3:]
    shocks = z[0], l10 * z[0] + l11 * z[1], l20 * z[0] + l21 * z[1] + l22 * z[2]
    moved = []
    for asset, x in enumerate(inputs[:3]):
        low, high = ends[2 * asset : 2 * asset + 2]
        sigma = low + (autocall_position(x) - Float64(cells[asset])) * (high - low)
        moved.append(x + (rate - 0.5 * sigma * sigma) * dt + sigma * dt**0.5 * shocks[asset])
    return moved


def note_value(rate: Array, *observed: Array) -> list[Array]:
    """From the three log prices at each observation."""
    alive, value = 1, 0
    for j in range(12):
        x = observed[3 * j : 3 * j + 3]
        t, worst = (j + 1) / 4, dr.exp(dr.fmin(x[0], dr.fmin(x[1], x[2])))
        called = alive * (0.5 + 0.5 * dr.tanh(50 * (worst - 1)))
        value += called * dr.exp(-rate * t) * (1 + 0.08 * t)
        alive -= called
    safe = 0.5 + 0.5 * dr.tanh(50 * (worst - 0.6))
    return [value + alive * dr.exp(-3 * rate) * (safe + (1 - safe) * worst)]


def autocall(items: int, steps: int, p: Array, _: Any) -> Results:
    """Keeps each step's draws and log prices. The tables are first interpolated in time, so that a
    step gathers two numbers for each asset, and its adjoint scatters two."""
    paths, period = Paths(p, items), steps // 12
    entry = dr.arange(UInt32, 90 * steps)
    ticks = entry // 90 * 7
    early = 7 + (entry // 30 % 3 * 8 + ticks // steps) * 30 + entry % 30
    late = Float64(ticks % steps) / steps
    table = (1 - late) * dr.gather(Float64, p, early) + late * dr.gather(Float64, p, early + 30)
    table_bar = dr.zeros(Float64, 90 * steps)
    dr.eval(table, table_bar)
    parameters = [paths.parameter(k) for k in range(7)]
    start = autocall_start(*parameters)
    market = start[3:]

    def draw(pair: Array, z: Any) -> Any:
        z[2 * pair], z[2 * pair + 1] = normals(paths.item, pair)
        return (z,)

    (z,) = paths.repeat(3 * steps // 2, draw, dr.alloc_local(Float64, 3 * steps))

    def step_at(k: Array, x: Sequence[Array]) -> tuple[Any, list[Array], list[Array]]:
        """The step's function, its inputs, and the entries of the table among them."""
        cells = [dr.minimum(UInt32(autocall_position(price)), 28) for price in x]
        entries = [90 * k + 30 * asset + cells[asset] + end for asset in range(3) for end in (0, 1)]
        function = partial(autocall_step, 3 / steps, [z[3 * k + a] for a in range(3)], cells)
        return function, [*x, *market, *(dr.gather(Float64, table, i) for i in entries)], entries

    def forward(k: Array, x: list[Array], history: Any) -> Any:
        for asset in range(3):
            history[3 * k + asset] = x[asset]
        function, inputs, _ = step_at(k, x)
        return function(*inputs), history

    last, history = paths.repeat(steps, forward, start[:3], dr.alloc_local(Float64, 3 * steps))
    observed = [history[3 * period * j + asset] for j in range(1, 12) for asset in range(3)]
    (values,), (rate_bar, *seeds) = pullback(note_value, [market[0], *observed, *last], [1])
    observed_bar = dr.alloc_local(Float64, 36)
    for i, seed in enumerate(seeds):
        observed_bar[i] = seed

    def backward(turn: Array, x_bar: list[Array], market_bar: list[Array]) -> Any:
        k = steps - 1 - turn
        is_observed = turn % period == 0
        jumps = [dr.select(is_observed, observed_bar[k // period * 3 + a], 0) for a in range(3)]
        function, inputs, entries = step_at(k, [history[3 * k + a] for a in range(3)])
        _, bars = pullback(function, inputs, added(x_bar, jumps))
        for index, bar in zip(entries, bars[9:], strict=True):
            dr.scatter_add(table_bar, bar, index)
        return bars[:3], added(market_bar, bars[3:9])

    x_bar, market_bar = paths.repeat(steps, backward, paths.zeros(3), [rate_bar, *paths.zeros(5)])
    _, adjoints = pullback(autocall_start, parameters, x_bar + market_bar)
    values, sums, _ = summed(values, adjoints, atomic=False)
    volatilities_bar = dr.zeros(Float64, 720)
    dr.scatter_add(volatilities_bar, (1 - late) * table_bar, early - 7)
    dr.scatter_add(volatilities_bar, late * table_bar, early + 23)
    return values, [*sums, volatilities_bar], []


def rollout_step(x: Array, v: Array, angle: Array, spin: Array, *w: Array) -> list[Array]:
    """The next state, and the step's cost."""
    force = w[96]
    for j in range(0, 96, 6):
        level = w[j] * x + w[j + 1] * v + w[j + 2] * angle + w[j + 3] * spin + w[j + 4]
        force = force + w[j + 5] * dr.tanh(level)
    s, c = dr.sincos(angle)
    a = (force + 0.1 * s * (0.5 * spin * spin + 9.81 * c)) / (1 + 0.1 * s * s)
    v, spin = v + 0.01 * a, spin + 0.02 * (-9.81 * s - a * c)
    x, angle = x + 0.01 * v, angle + 0.01 * spin
    return [x, v, angle, spin, x * x + angle * angle]


def rollout(items: int, steps: int, hoisted: bool, p: Array, first: Array) -> Results:
    """Keeps each step's state. The weights are loaded before the loops, or in every step."""
    paths = Paths(p, items, first)

    def load_weights() -> list[Array]:
        return [paths.parameter(k) for k in range(97)]

    loaded = load_weights() if hoisted else []

    def forward(k: Array, state: list[Array], cost: Array, history: Any) -> Any:
        for i in range(4):
            history[4 * k + i] = state[i]
        *state, term = rollout_step(*state, *(loaded or load_weights()))
        return state, cost + term, history

    start, history = [paths.column(i) for i in range(4)], dr.alloc_local(Float64, 4 * steps)
    _, values, history = paths.repeat(steps, forward, start, paths.wide(0), history)

    def backward(turn: Array, state_bar: list[Array], weights_bar: list[Array]) -> Any:
        state = [history[4 * (steps - 1 - turn) + i] for i in range(4)]
        _, bars = pullback(rollout_step, state + (loaded or load_weights()), [*state_bar, 1])
        return bars[:4], added(weights_bar, bars[4:])

    _, weights_bar = paths.repeat(steps, backward, paths.zeros(4), paths.zeros(97))
    return summed(values, weights_bar, atomic=True)


def adaptive_step(*inputs: Array) -> list[Array]:
    a, b, t, h, mu = inputs
    h = dr.fmin(h, 5 - t)
    p = 3 * mu * b * (1 - a * a) - a
    a1, b1 = a + h * b, b + h * p
    q = 3 * mu * b1 * (1 - a1 * a1) - a1
    error = h * (dr.abs(b1 - b) + dr.abs(q - p))
    taken = dr.select(error < 0.01, h, 0)
    growth = dr.fmin(2, 0.09 / dr.sqrt(error + 1e-30))
    return [a + 0.5 * taken * (b + b1), b + 0.5 * taken * (p + q), t + taken, h * growth]


def adaptive(_: Array, columns: list[Array]) -> Results:
    """Forward mode needs two tangents, and no bound on the number of steps."""
    first, mu = columns

    def row(*values: float) -> list[Array]:
        return [dr.full(Float64, value, dr.width(first)) for value in values]

    def advance(state: list[Array], by_first: list[Array], by_mu: list[Array]) -> Any:
        return (
            adaptive_step(*state, mu),
            pushforward(adaptive_step, [*state, mu], [*by_first, None]),
            pushforward(adaptive_step, [*state, mu], [*by_mu, 1]),
        )

    start = [Float64(first), *row(0, 0, 0.05)], row(1, 0, 0, 0), row(0, 0, 0, 0)
    state, by_first, by_mu = dr.while_loop(start, lambda state, *_: state[2] < 5, advance)
    return state[0], [], [by_first[0], by_mu[0]]


def heston_long_reversed(items: int, steps: int, p: Array, _: Any) -> Results:
    """The way back makes the draws again."""
    paths = Paths(p, items)
    return heston_reversed_paths(paths, steps, partial(normals, paths.item), atomic=False)


def forms(items: int, steps: int) -> dict[str, dict[str, Form]]:
    return {
        "autocall": {"reversed by hand": partial(autocall, items, steps)},
        "heston-long": {
            "reversed by hand": partial(heston_long_reversed, items, steps),
            "forward": partial(heston_long_forward, items, steps),
        },
        "rollout": {
            "reversed by hand, weights hoisted": partial(rollout, items, steps, True),
            "reversed by hand": partial(rollout, items, steps, False),
        },
        "adaptive": {"forward": adaptive},
    }
