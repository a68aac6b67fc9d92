"""The workloads of workloads/batch.h in Dr.Jit.

A form maps the shared values and the columns of the items to the values, the gradient of the shared
values and the columns of the items' gradient. A gradient that is not wanted is empty.
"""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import combinations
from typing import Any

import drjit as dr
import numpy
import protocol
from drjit.auto.ad import Float64, UInt32

Array = Any
Results = tuple[Array, list[Array], list[Array]]
Form = Callable[[Array, Any], Results]


def pullback(
    function: Callable[..., Sequence[Array]], inputs: Sequence[Array], seeds: Sequence[Any]
) -> tuple[list[Array], list[Array]]:
    """The function's outputs, and its inputs' adjoints, by Dr.Jit's reverse mode."""
    inputs = [Float64(dr.detach(x)) for x in inputs]
    dr.enable_grad(inputs)
    outputs = function(*inputs)
    for output, seed in zip(outputs, seeds, strict=True):
        dr.accum_grad(output, seed)
    dr.enqueue(dr.ADMode.Backward, outputs)
    dr.traverse(dr.ADMode.Backward)
    return [dr.detach(y) for y in outputs], [dr.grad(x) for x in inputs]


def per_item(function: Callable[..., Array], _: Array, columns: list[Array]) -> Results:
    (values,), gradient = pullback(lambda *x: [function(*x)], columns, [1])
    return values, [], gradient


def black_scholes(spot: Array, strike: Array, maturity: Array, rate: Array, sigma: Array) -> Array:
    spread = sigma * dr.sqrt(maturity)
    d = (dr.log(spot / strike) + (rate + 0.5 * sigma * sigma) * maturity) / spread

    def cdf(t: Array) -> Array:
        return 0.5 + 0.5 * dr.erf(0.5**0.5 * t)

    return spot * cdf(d) - strike * dr.exp(-rate * maturity) * cdf(d - spread)


def lj13(*x: Array) -> Array:
    energy = 0
    for i, j in combinations(range(0, 39, 3), 2):
        squared = sum(dr.square(x[i + k] - x[j + k]) for k in range(3))
        s = dr.rcp(squared * squared * squared)
        energy += 4 * s * (s - 1)
    return energy


class Paths:
    """Reads by a computed index. The items, if given, lie column after column in one array."""

    def __init__(self, p: Array, items: int, columns: Array = None) -> None:
        self.p, self.items, self.columns = p, items, columns
        self.item = dr.arange(UInt32, self.items)

    def wide(self, value: Any, kind: Any = Float64) -> Array:
        return dr.full(kind, value, self.items)

    def zeros(self, count: int) -> list[Array]:
        return [self.wide(0) for _ in range(count)]

    def parameter(self, k: Any) -> Array:
        """A copy for each item, so that its adjoint is summed once, at the end."""
        return dr.gather(Float64, self.p, self.wide(0, UInt32) + k)

    def column(self, k: Any) -> Array:
        return dr.gather(Float64, self.columns, self.item + k * self.items)

    def repeat(self, count: Any, body: Callable[..., Sequence[Any]], *state: Any) -> Any:
        """A symbolic loop. The body takes the turn's number and the state."""
        return dr.while_loop(
            (self.wide(0, UInt32), *state),
            lambda turn, *_: turn < count,
            lambda turn, *now: (turn + 1, *body(turn, *now)),
        )[1:]


def summed(values: Array, adjoints: list[Array], atomic: bool) -> Results:
    if not atomic:
        dr.eval(values, adjoints)
        return values, [dr.sum(adjoint) for adjoint in adjoints], []
    totals = dr.zeros(Float64, len(adjoints))
    for k, adjoint in enumerate(adjoints):
        dr.scatter_add(totals, adjoint, dr.full(UInt32, k, dr.width(values)))
    return values, [totals], []


def heston_step(dt: float, z: Sequence[Array], x: Array, v: Array, *p: Array) -> list[Array]:
    kappa, theta, xi, rho, rho_bar, rate = p
    w = dr.fmax(v, 1e-8)
    s = dr.sqrt(w * dt)
    return [
        x + (rate - 0.5 * w) * dt + s * z[0],
        v + kappa * (theta - w) * dt + xi * s * (rho * z[0] + rho_bar * z[1]),
    ]


def heston_start(*p: Array) -> list[Array]:
    spot, variance, kappa, theta, xi, rho, rate = p
    return [dr.log(spot), variance, kappa, theta, xi, rho, dr.sqrt(1 - rho * rho), rate]


def heston_payoff(x: Array, rate: Array) -> list[Array]:
    return [dr.exp(-rate) * dr.fmax(dr.exp(x) - 100, 0)]


def heston_unrolled(atomic: bool, p: Array, z: Array) -> Results:
    paths = Paths(p, dr.width(z) // 256, z)

    def path(*parameters: Array) -> list[Array]:
        x, v, *rest = heston_start(*parameters)
        for k in range(0, 256, 2):
            x, v = heston_step(1 / 128, (paths.column(k), paths.column(k + 1)), x, v, *rest)
        return heston_payoff(x, rest[-1])

    (values,), adjoints = pullback(path, [paths.parameter(k) for k in range(7)], [1])
    return summed(values, adjoints, atomic)


def heston_reversed_paths(
    paths: Paths, steps: int, normals_of: Callable[[Array], Sequence[Array]], atomic: bool
) -> Results:
    """Dr.Jit differentiates one step, and the loop is reversed by hand."""
    parameters = [paths.parameter(k) for k in range(7)]
    x, v, *rest = heston_start(*parameters)

    def step(k: Array) -> Callable[..., list[Array]]:
        return partial(heston_step, 1 / steps, normals_of(k))

    def forward(k: Array, x: Array, v: Array, variances: Any) -> Any:
        variances[k] = v
        return *step(k)(x, v, *rest), variances

    x, _, variances = paths.repeat(steps, forward, x, v, dr.alloc_local(Float64, steps))
    (values,), (x_bar, rate_bar) = pullback(heston_payoff, [x, rest[-1]], [1])

    def backward(turn: Array, v_bar: Array, *sums: Array) -> Any:
        k = steps - 1 - turn
        _, (_, v_bar, *terms) = pullback(step(k), [x, variances[k], *rest], [x_bar, v_bar])
        return v_bar, *(total + term for total, term in zip(sums, terms, strict=True))

    bars = paths.repeat(steps, backward, *paths.zeros(6), rate_bar)
    return summed(values, pullback(heston_start, parameters, [x_bar, *bars])[1], atomic)


def heston_reversed(atomic: bool, p: Array, z: Array) -> Results:
    paths = Paths(p, dr.width(z) // 256, z)

    def normals_of(k: Array) -> list[Array]:
        return [paths.column(2 * k), paths.column(2 * k + 1)]

    return heston_reversed_paths(paths, 128, normals_of, atomic)


def swaption_portfolio(*rates: Array) -> list[Array]:
    bond, annuity, value, growth = 1, 0, 0, 1
    for k in range(1, 41):
        bond /= 1 + 0.25 * rates[39 + k]
        annuity += 0.25 * bond
        growth *= 1 + 0.25 * rates[k - 1]
        if k in (4, 8, 20, 28, 40):
            value += sum(dr.fmax(1 - bond - s * annuity, 0) for s in (0.045, 0.05, 0.055))
    return [100 * value / growth]


def drift_term(rate: Array, volatility: Array) -> Array:
    return 0.25 * volatility * rate / (1 + 0.25 * rate)


def libor_step(normal: Array, rate: Array, volatility: Array, u: Array) -> tuple[Array, Array]:
    c, u = 0.25 * volatility, u + drift_term(rate, volatility)
    return rate * dr.exp(c * u + 0.5 * volatility * (normal - c)), u


def libor_reversed(atomic: bool, p: Array, z: Array) -> Results:
    """Dr.Jit differentiates the move of one rate, and the two loops are reversed by hand."""
    paths = Paths(p, dr.width(z) // 40, z)

    def local(values: list[Array]) -> Any:
        array = dr.alloc_local(Float64, len(values))
        for i, value in enumerate(values):
            array[i] = value
        return array

    # Row n has the 79 - n rates that step n moves, and then the sum of their drift terms.
    def row(n: Array) -> Array:
        return 80 * n - (n * (n - 1) >> 1)

    def forward(n: Array, rates: Any, history: Any) -> Any:
        normal, first = paths.column(n), row(n)

        def move(j: Array, u: Array, rates: Any, history: Any) -> Any:
            rate = history[first + j] = rates[n + 1 + j]
            rates[n + 1 + j], u = libor_step(normal, rate, paths.parameter(80 + j), u)
            return u, rates, history

        u, rates, history = paths.repeat(79 - n, move, paths.wide(0), rates, history)
        history[first + 79 - n] = u
        return rates, history

    start = local([paths.parameter(i) for i in range(80)])
    rates, history = paths.repeat(40, forward, start, dr.alloc_local(Float64, row(40)))
    (values,), seeds = pullback(swaption_portfolio, [rates[i] for i in range(80)], [1])

    def backward(turn: Array, bars: Any) -> Any:
        n = 39 - turn
        normal, first = paths.column(n), row(n)

        def move_back(turn: Array, u: Array, u_bar: Array, bars: Any) -> Any:
            j = 78 - n - turn
            rate, volatility = history[first + j], paths.parameter(80 + j)
            u = u - drift_term(rate, volatility)
            _, (bars[n + 1 + j], volatility_bar, u_bar) = pullback(
                partial(libor_step, normal), [rate, volatility, u], [bars[n + 1 + j], u_bar]
            )
            bars[80 + j] += volatility_bar
            return u, u_bar, bars

        return paths.repeat(79 - n, move_back, history[first + 79 - n], paths.wide(0), bars)[2:]

    (bars,) = paths.repeat(40, backward, local(seeds + [paths.wide(0)] * 80))
    return summed(values, [bars[k] for k in range(160)], atomic)


def with_both_sums(name: str, form: Callable[[bool, Array, Array], Results]) -> dict[str, Form]:
    return {f"{name}, reduced": partial(form, False), f"{name}, atomic": partial(form, True)}


FORMS: dict[str, dict[str, Form]] = {
    "black_scholes": {"columns": partial(per_item, black_scholes)},
    "lj13": {"columns": partial(per_item, lj13)},
    "heston": with_both_sums("unrolled", heston_unrolled)
    | with_both_sums("reversed by hand", heston_reversed),
    "libor": with_both_sums("reversed by hand", libor_reversed),
}


def arguments(opening: protocol.Message) -> tuple[Any, Any]:
    """The two arguments that a case's forms take. Items that are differentiated have an array for
    each column, and others have one array for all."""
    shared, rows = protocol.arrays(opening, "inputs")
    if not shared.size:
        return Float64(0), [Float64(x.copy()) for x in rows.T]
    return Float64(shared.ravel()), Float64(rows.T.ravel() if rows.size else 0)


def read(results: Results, outputs: list[Any]) -> None:
    values, shared, columns = results
    outputs[0][:, 0] = values.numpy()
    if shared:
        outputs[1][0] = numpy.concatenate([part.numpy() for part in shared])
    for k, column in enumerate(columns):
        outputs[2][:, k] = column.numpy()
