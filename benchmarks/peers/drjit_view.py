"""The workloads of view/workloads.h in Dr.Jit, but for those that step a field through time.

A form maps the flat inputs and the tables to the value and each input's gradient. A form that is
"reversed by hand" uses Dr.Jit's derivative of one item or one turn, in loops that we wrote.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import drjit as dr
import drjit_stepping
import numpy
import protocol
from drjit.auto.ad import Array3f64, Float64, UInt32
from drjit_batch import Array, pullback
from drjit_stepping import Case, Results, stencil
from view_data import MD_CELL, MD_CUTOFF, Problem, listed_pairs, owners


def summed(terms: Array, gradients: list[Array], atomic: bool) -> Results:
    """The terms are either stored and then reduced, or added up by the kernel that makes them."""
    if not atomic:
        dr.eval(terms, gradients)
        return dr.sum(terms), gradients
    dr.schedule(gradients)
    return dr.sum(terms, mode="symbolic"), gradients


def automatic(
    terms: Callable[..., Array], inputs: list[Array], tables: list[Array], atomic: bool = False
) -> Results:
    """Dr.Jit differentiates the whole function, which is the sum of the terms."""
    (values,), gradients = pullback(lambda *x: [terms(*x, *tables)], inputs, [1])
    return summed(values, gradients, atomic)


def repeat(
    begin: Array, end: Any, body: Callable[..., Sequence[Any]], *state: Any, **options: Any
) -> Any:
    """A symbolic loop, whose length may differ between items. The body takes the counter too."""
    return dr.while_loop(
        (UInt32(begin), *state),
        lambda k, *_: k < end,
        lambda k, *now: (k + 1, *body(k, *now)),
        **options,
    )[1:]


def sum_over(begin: Array, end: Any, term: Callable[[Array], Array], kind: Any = Float64) -> Array:
    """A loop that only sums, which Dr.Jit can reverse with no bound on its length."""
    zero = dr.zeros(kind, dr.width(begin))
    return repeat(begin, end, lambda k, total: [total + term(k)], zero, max_iterations=-1)[0]


def residual_difference(x: Array) -> Array:
    return stencil(x, {0: 6, 1: -3})


def residual_reversed(inputs: list[Array], _: list[Array], atomic: bool) -> Results:
    """The stencil is its own transpose, so its adjoint gathers and needs no atomic additions."""
    x, b = inputs
    (terms,), (difference_bar, b_bar) = pullback(
        lambda d, b: [dr.square(d - b)], [residual_difference(x), b], [1]
    )
    dr.schedule(difference_bar)
    value = summed(terms, [b_bar], atomic)[0]
    return value, [residual_difference(difference_bar), b_bar]


def residual_case(_: Problem) -> Case:
    return [], {
        "automatic": partial(automatic, lambda x, b: dr.square(residual_difference(x) - b)),
        "reversed by hand, reduced": partial(residual_reversed, atomic=False),
        "reversed by hand, atomic": partial(residual_reversed, atomic=True),
    }


def spmv_entries(entries: Array, _: Array, columns: Array, rows: Array, b: Array) -> Array:
    y = dr.zeros(Float64, dr.width(b))
    dr.scatter_add(y, entries * dr.gather(Float64, b, columns), rows)
    return y * y


def spmv_product(entries: Array, starts: Array, columns: Array, b: Array) -> Array:
    def product(k: Array) -> Array:
        return dr.gather(Float64, entries, k) * dr.gather(Float64, b, dr.gather(UInt32, columns, k))

    row = dr.arange(UInt32, dr.width(b))
    return sum_over(dr.gather(UInt32, starts, row), dr.gather(UInt32, starts, row + 1), product)


def spmv_rows(entries: Array, starts: Array, columns: Array, _: Array, b: Array) -> Array:
    return dr.square(spmv_product(entries, starts, columns, b))


def spmv_reversed(inputs: list[Array], tables: list[Array]) -> Results:
    """The product goes by rows and its adjoint by entries, so neither adds atomically."""
    starts, columns, rows, b = tables
    y = spmv_product(inputs[0], starts, columns, b)
    dr.eval(y)
    seeds = [2 * dr.gather(Float64, y, rows)]
    return dr.dot(y, y), pullback(lambda a: [a * dr.gather(Float64, b, columns)], inputs, seeds)[1]


def spmv_case(problem: Problem) -> Case:
    starts, columns, b = (table[0] for table in problem.tables[:3])
    return [starts, columns, owners(numpy.diff(starts)), b], {
        "entries": partial(automatic, spmv_entries),
        "rows": partial(automatic, spmv_rows),
        "rows, reversed by hand": spmv_reversed,
    }


def md_force(box: float, direct: Array) -> Array:
    s = direct - box * dr.round(direct * (1 / box))
    squared = dr.squared_norm(s)
    q = dr.rcp(squared)
    q3 = q * q * q
    return s * dr.select(squared < MD_CUTOFF**2, 48 * q3 * (q3 - 0.5) * q, 0)


def md_pairs(box: float, x: Array, *tables: Array) -> Array:
    atoms, others = tables[2:]
    force = md_force(box, dr.gather(Array3f64, x, atoms) - dr.gather(Array3f64, x, others))
    totals = dr.zeros(Float64, dr.width(x))
    dr.scatter_add(totals, force, atoms)
    return totals * totals


class Lists:
    """An item for each atom. The lists lie slot after slot, so that items read side by side."""

    def __init__(self, x: Array, tables: Sequence[Array]) -> None:
        self.x, self.counts, self.neighbours = x, tables[0], tables[1]
        self.atoms = dr.width(self.counts)
        self.atom, self.first = dr.arange(UInt32, self.atoms), dr.zeros(UInt32, self.atoms)

    def other(self, k: Array) -> Array:
        return dr.gather(UInt32, self.neighbours, k * self.atoms + self.atom)

    def position(self, atom: Array) -> Array:
        return dr.gather(Array3f64, self.x, atom)

    def forces(self, box: float) -> Array:
        """Both gathers are in the loop, since only those carry adjoints out of it."""

        def force(k: Array) -> Array:
            return md_force(box, self.position(self.atom) - self.position(self.other(k)))

        return sum_over(self.first, self.counts, force, Array3f64)


def md_lists(box: float, x: Array, *tables: Array) -> Array:
    return dr.squared_norm(Lists(x, tables).forces(box))


def md_reversed(box: float, inputs: list[Array], tables: list[Array]) -> Results:
    """An atom's own share of the gradient is carried by the loop, and added to memory once."""
    lists, gradient = Lists(inputs[0], tables), dr.zeros(Float64, dr.width(inputs[0]))
    here, forces = lists.position(lists.atom), lists.forces(box)

    def backward(k: Array, own: Array) -> list[Array]:
        other = lists.other(k)
        direct = here - lists.position(other)
        bars = pullback(lambda *d: list(md_force(box, Array3f64(*d))), direct, 2 * forces)[1]
        dr.scatter_add(gradient, -Array3f64(bars), other)
        return [own + Array3f64(bars)]

    (own,) = repeat(lists.first, lists.counts, backward, dr.zeros(Array3f64, lists.atoms))
    dr.scatter_add(gradient, own, lists.atom)
    return summed(dr.squared_norm(forces), [gradient], atomic=False)


def md_case(problem: Problem) -> Case:
    counts, box = problem.tables[0][0], MD_CELL * problem.n
    neighbours = problem.tables[1][:, : counts.max()]
    return [counts, neighbours.T, *listed_pairs(counts, neighbours)], {
        "pairs": partial(automatic, partial(md_pairs, box)),
        "lists": partial(automatic, partial(md_lists, box)),
        "lists, reversed by hand": partial(md_reversed, box),
    }


def pair_term(*both: Array) -> list[Array]:
    """Of two points, each given as its three coordinates and its weight."""
    squared = dr.squared_norm(Array3f64(both[:3]) - Array3f64(both[4:7]))
    return [both[3] * both[7] * dr.exp(-10 * squared)]


def pairs_reversed(inputs: list[Array], _: list[Array], parts: int) -> Results:
    """An item takes one point and a part of all the others, and meets each both as a row and as a
    column. So it carries its point's adjoint, and adds to memory only at the end."""
    x, w = inputs
    n = dr.width(w)
    item = dr.arange(UInt32, parts * n)
    i, begin = item % n, item // n * (n // parts)

    def point(index: Array) -> list[Array]:
        return [*dr.gather(Array3f64, x, index), dr.gather(Float64, w, index)]

    own = point(i)

    def meet(j: Array, total: Array, *bars: Array) -> list[Array]:
        other = point(j)
        (term,), as_row = pullback(pair_term, own + other, [1])
        as_column = pullback(pair_term, other + own, [1])[1]
        return [total + term, *(bars[k] + as_row[k] + as_column[4 + k] for k in range(4))]

    zeros = (dr.zeros(Float64, parts * n) for _ in range(5))
    totals, *bars = repeat(begin, begin + n // parts, meet, *zeros)
    gradients = [dr.zeros(Float64, 3 * n), dr.zeros(Float64, n)]
    dr.scatter_add(gradients[0], Array3f64(bars[:3]), i)
    dr.scatter_add(gradients[1], bars[3], i)
    return summed(totals, gradients, atomic=False)


def pairs_case(_: Problem) -> Case:
    """One item for each point does not fill a GPU."""
    return [], {
        "reversed by hand": partial(pairs_reversed, parts=1),
        "reversed by hand, 16 items a point": partial(pairs_reversed, parts=16),
    }


def statements(x: Array, y: Array) -> Array:
    a = x * y
    b = a + x
    c = b * b
    d = c - y
    e = d / x
    return e * a


def statements_case(_: Problem) -> Case:
    return [], {
        "reduced": partial(automatic, statements),
        "atomic": partial(automatic, statements, atomic=True),
    }


CASES: dict[str, Callable[[Problem], Case]] = {
    "residual": residual_case,
    "diffusion": drjit_stepping.diffusion_case,
    "wave": drjit_stepping.wave_case,
    "spmv": spmv_case,
    "md": md_case,
    "pairs": pairs_case,
    "small": drjit_stepping.small_case,
    "statements": statements_case,
}


def upload(array: Any) -> Array:
    if array.dtype == numpy.float64:
        return Float64(array.ravel())
    return UInt32(array.ravel().astype(numpy.uint32))


def start(opening: protocol.Message) -> tuple[dict[str, Any], tuple[Any, Any]]:
    """The case's forms, and the two arguments that they take."""
    tables, forms = CASES[protocol.workload(opening)](Problem.of(opening))
    inputs = [upload(array) for array in protocol.arrays(opening, "inputs") if array.size]
    return forms, (inputs, [upload(table) for table in tables])


def read(results: Results, outputs: list[Any]) -> None:
    value, gradients = results
    for output, result in zip(outputs, [value, *gradients], strict=False):
        output[...] = result.numpy().reshape(output.shape)
