"""The cases of view/family.h in JAX."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jax_form import Array, Form

Function = Callable[[Array, Array], Array]


def differentiate(name: str, function: Function) -> Form:
    def both(first: Array, second: Array) -> tuple[Array, Array, Array]:
        value, gradients = jax.value_and_grad(function, argnums=(0, 1))(first, second)
        return value, gradients[0], gradients[1]

    return Form(name, both)


def residual_padded(x: Array, b: Array) -> Array:
    y = jnp.pad(3 * x, 1)
    return jnp.sum(jnp.square(2 * y[1:-1] - y[:-2] - y[2:] - b))


def residual_shifted(x: Array, b: Array) -> Array:
    y = 3 * x
    return jnp.sum(jnp.square(2 * y - jnp.pad(y[:-1], (1, 0)) - jnp.pad(y[1:], (0, 1)) - b))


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


def forms(steps: int) -> dict[str, list[Form]]:
    def diffusion_form(masked: bool, unroll: int) -> Form:
        name = f"{'masked' if masked else 'sliced'}, unroll {unroll}"
        return differentiate(name, partial(diffusion, steps=steps, masked=masked, unroll=unroll))

    return {
        "residual": [
            differentiate("padded", residual_padded),
            differentiate("shifted", residual_shifted),
        ],
        "diffusion": [
            diffusion_form(masked=False, unroll=1),
            *(diffusion_form(masked=True, unroll=unroll) for unroll in sorted({1, 2, 10, steps})),
        ],
    }
