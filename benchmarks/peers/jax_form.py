"""One way to write a case in JAX. A case has several, and the fastest is timed."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

# An array, a tracer, or a tuple of either.
Array = Any

# How a batch's rows are held: (items, width), (width, items), or an array per column.
Layout = Literal["right", "left", "columns"]


@dataclass(frozen=True)
class Form:
    """`function` maps the two inputs to the values and the gradient for each input.

    A gradient that is not wanted is None. In a batch, `layout` is that of the second
    input and of its gradient.
    """

    name: str
    function: Callable[[Array, Array], tuple[Array, Array, Array]]
    layout: Layout | None = None
