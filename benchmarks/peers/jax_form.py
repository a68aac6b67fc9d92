"""One way to write a case in JAX. A case has several, and the fastest is timed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import jax

# An array, a tracer, or a tuple of either.
Array = Any

# How a batch's rows are held: (items, width), (width, items), or an array per column.
Layout = Literal["right", "left", "columns"]


@dataclass(frozen=True)
class Form:
    """`function` maps the two inputs, and any `tables`, to the values and each input's gradient.

    A gradient that is not wanted is None. In a batch, `layout` is that of the second
    input and of its gradient.
    """

    name: str
    function: Callable[..., tuple[Array, Array, Array]]
    layout: Layout | None = None
    tables: tuple[Array, ...] = ()


def differentiate(name: str, function: Callable[..., Array], *tables: Any) -> Form:
    """The form of a function with one value. Its tables are put on the device here."""

    def both(*arguments: Array) -> tuple[Array, Array, Array]:
        value, gradients = jax.value_and_grad(function, argnums=(0, 1))(*arguments)
        return value, gradients[0], gradients[1]

    return Form(name, both, tables=jax.device_put(tables))
