"""The batch and view cases in PyTorch.

A form wraps its repeated block, never the loop around it, as PyTorch's manual advises for
compiling quickly. Each list starts with the eager form, which needs no compiler. Nothing here
copies from the host or waits for the device, so a call can be captured in a CUDA graph.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch.utils.checkpoint import checkpoint

Tensor = Any
Block = Callable[..., Any]
Wrap = Callable[[Block], Block]
# From the two inputs to the values. In a batch, the second input has a row per column.
Function = Callable[[Tensor, Tensor], Tensor]


@dataclass(frozen=True)
class Form:
    name: str
    build: Callable[[Wrap], Function]
    wrap: Wrap
    graph: bool = True  # on a GPU, replay the call as one CUDA graph


def eager(block: Block) -> Block:
    return block


def compiled(block: Block) -> Block:
    wrapped: Block = torch.compile(block, fullgraph=True, dynamic=False)
    return wrapped


def recomputed(block: Block) -> Block:
    """The block is computed again on the way back, so that only its inputs are stored."""
    return compiled(lambda *inputs: checkpoint(block, *inputs, use_reentrant=False))


def black_scholes(wrap: Wrap) -> Function:
    def cdf(t: Tensor) -> Tensor:
        return 0.5 * torch.erfc(-(0.5**0.5) * t)

    @wrap
    def price(spot: Tensor, strike: Tensor, time: Tensor, rate: Tensor, sigma: Tensor) -> Tensor:
        spread = sigma * torch.sqrt(time)
        d = (torch.log(spot / strike) + (rate + 0.5 * sigma * sigma) * time) / spread
        return spot * cdf(d) - strike * torch.exp(-rate * time) * cdf(d - spread)

    return lambda _, x: price(*x)


def pair_energy(squared_distance: Tensor) -> Tensor:
    s = 1 / (squared_distance * squared_distance * squared_distance)
    return 4 * s * (s - 1)


def lj13_by_atom(wrap: Wrap) -> Function:
    @wrap
    def energy(x: Tensor) -> Tensor:
        atoms = x.view(13, 3, -1)
        return sum(
            pair_energy((atoms[i + 1 :] - atoms[i]).square().sum(1)).sum(0) for i in range(12)
        )

    return lambda _, x: energy(x)


def lj13_dense(wrap: Wrap) -> Function:
    @wrap
    def energy(x: Tensor) -> Tensor:
        index = torch.arange(13, device=x.device)
        upper = (index[:, None] < index)[:, :, None]
        dx, dy, dz = (axis[:, None] - axis for axis in x.view(13, 3, -1).unbind(1))
        squares = torch.where(upper, dx * dx + dy * dy + dz * dz, 1.0)
        return torch.where(upper, pair_energy(squares), 0.0).sum(0).sum(0)

    return lambda _, x: energy(x)


def heston(wrap: Wrap, unroll: int) -> Function:
    dt = 1 / 128

    @wrap
    def steps(x: Tensor, v: Tensor, p: Tensor, normals: Tensor) -> tuple[Tensor, Tensor]:
        _, _, kappa, theta, xi, rho, rate = p.unbind()
        rho_bar = torch.sqrt(1 - rho * rho)
        for k in range(0, 2 * unroll, 2):
            w = v.clamp(min=1e-8)
            s = torch.sqrt(w * dt)
            x = x + (rate - 0.5 * w) * dt + s * normals[k]
            v = (
                v
                + kappa * (theta - w) * dt
                + xi * s * (rho * normals[k] + rho_bar * normals[k + 1])
            )
        return x, v

    def paths(p: Tensor, z: Tensor) -> Tensor:
        x, v = torch.log(p[0]).expand(z.shape[1]).clone(), p[1].expand(z.shape[1]).clone()
        for normals in z.split(2 * unroll):
            x, v = steps(x, v, p, normals)
        return torch.exp(-p[6]) * (torch.exp(x) - 100).clamp(min=0)

    return paths


def swaption_portfolio(early: Tensor, late: Tensor) -> Tensor:
    """Sums of logarithms, because the adjoint of a product looks for zeros on the host."""
    bonds = torch.exp(-torch.log1p(0.25 * late).cumsum(0))
    annuities = 0.25 * bonds.cumsum(0)
    bond, annuity = (
        torch.stack([a[k - 1] for k in (4, 8, 20, 28, 40)]) for a in (bonds, annuities)
    )
    swaps = sum(
        (1 - bond - strike * annuity).clamp(min=0).sum(0) for strike in (0.045, 0.05, 0.055)
    )
    return 100 * swaps * torch.exp(-torch.log1p(0.25 * early).sum(0))


def by_cumsum(terms: Tensor) -> Tensor:
    return terms.cumsum(0)


def by_matmul(terms: Tensor) -> Tensor:
    return terms.new_ones(len(terms), len(terms)).tril() @ terms


def libor(wrap: Wrap, prefix: Callable[[Tensor], Tensor], padded: bool) -> Function:
    """Each step drops the nearest rate. Padding with a rate of 0, which stays 0, gives all
    steps one shape, and so one compilation."""

    @wrap
    def step(live: Tensor, volatility: Tensor, normal: Tensor) -> tuple[Tensor, Tensor]:
        c = 0.25 * volatility
        u = prefix(c * live / (1 + 0.25 * live))
        moved = live * torch.exp(c * u + 0.5 * volatility * (normal - c))
        nearest, rest = moved.split([1, len(moved) - 1])
        return (torch.cat([rest, torch.zeros_like(nearest)]) if padded else rest), nearest.clone()

    portfolio = wrap(swaption_portfolio)

    def paths(p: Tensor, z: Tensor) -> Tensor:
        rates = p[:80, None].expand(80, z.shape[1])
        settled, live = [rates[:1]], rates[1:].contiguous()
        for normal in z:
            live, nearest = step(live, p[80 : 80 + len(live), None], normal)
            settled.append(nearest)
        return portfolio(torch.cat(settled[:40]), torch.cat([settled[40], live[:39]]))

    return paths


def residual(wrap: Wrap) -> Function:
    @wrap
    def total(x: Tensor, b: Tensor) -> Tensor:
        y = torch.nn.functional.pad(3 * x, (1, 1))
        return (2 * y[1:-1] - y[:-2] - y[2:] - b).square().sum()

    return total


def diffusion(wrap: Wrap, steps: int) -> Function:
    """Arrays of one shape throughout, and a kappa of 0 on the border."""

    @wrap
    def advance(u: Tensor, kappa: Tensor) -> Tensor:
        wide = torch.nn.functional.pad(u, (1, 1, 1, 1))
        curvature = wide[:-2, 1:-1] + wide[2:, 1:-1] + wide[1:-1, 2:] + wide[1:-1, :-2] - 4 * u
        return u + 0.1 * kappa * (1 + u * u) * curvature

    def total(u: Tensor, kappa: Tensor) -> Tensor:
        kappa = torch.nn.functional.pad(kappa[1:-1, 1:-1], (1, 1, 1, 1))
        for _ in range(steps):
            u = advance(u, kappa)
        return u.square().sum() / 2

    return total


def usual(build: Callable[[Wrap], Function], detail: str = "") -> list[Form]:
    return [
        Form(f"compiled{detail}", build, compiled),
        Form(f"recomputed{detail}", build, recomputed),
    ]


def forms(steps: int) -> dict[str, list[Form]]:
    def first(build: Callable[[Wrap], Function]) -> Form:
        return Form("eager", build, eager, graph=False)

    cumsum = partial(libor, prefix=by_cumsum, padded=True)
    matmul = partial(libor, prefix=by_matmul, padded=True)
    one_step = partial(diffusion, steps=steps)
    return {
        "black_scholes": [first(black_scholes), *usual(black_scholes)],
        "lj13": [first(lj13_by_atom), *usual(lj13_dense)],
        "heston": [
            first(partial(heston, unroll=1)),
            *usual(partial(heston, unroll=2), ", unroll 2"),
            Form("recomputed, unroll 8", partial(heston, unroll=8), recomputed),
        ],
        "libor": [
            first(partial(libor, prefix=by_cumsum, padded=False)),
            Form("recomputed, cumsum", cumsum, recomputed),
            Form("recomputed, matmul", matmul, recomputed),
        ],
        "residual": [first(residual), *usual(residual)],
        "diffusion": [first(one_step), *usual(one_step)],
    }
