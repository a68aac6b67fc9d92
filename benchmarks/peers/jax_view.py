"""The workloads of view/workloads.h in JAX, but for those that step a field through time."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import jax_stepping
import numpy
import protocol
from jax_form import Array, Form, differentiate
from view_data import MD_CELL, MD_CUTOFF, Problem, listed_pairs, owners


def residual_padded(x: Array, b: Array) -> Array:
    y = jnp.pad(3 * x, 1)
    return jnp.sum(jnp.square(2 * y[1:-1] - y[:-2] - y[2:] - b))


def residual_shifted(x: Array, b: Array) -> Array:
    y = 3 * x
    return jnp.sum(jnp.square(2 * y - jnp.pad(y[:-1], (1, 0)) - jnp.pad(y[1:], (0, 1)) - b))


def residual_forms(_: Problem) -> list[Form]:
    return [differentiate("padded", residual_padded), differentiate("shifted", residual_shifted)]


def take(array: Array, indices: Array) -> Array:
    """A gather without the check of its indices."""
    return array.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def sum_rows(terms: Array, rows: Array, count: int) -> Array:
    """Sums the terms by their rows, which are in order."""
    return jax.ops.segment_sum(
        terms, rows, count, indices_are_sorted=True, mode="promise_in_bounds"
    )


def spmv_segments(entries: Array, _: Array, b: Array, columns: Array, rows: Array) -> Array:
    return jnp.sum(jnp.square(sum_rows(entries * take(b, columns), rows, len(b))))


def spmv_padded(entries: Array, _: Array, *tables: Array, width: int) -> Array:
    """Rows are padded to `width`. The entries of longer rows that do not fit are added singly."""
    b, columns, starts, extra_entries, extra_rows = tables
    products = entries * take(b, columns)
    places = starts[:-1, None] + jnp.arange(width, dtype=starts.dtype)
    places = jnp.where(places < starts[1:, None], places, len(entries))
    y = products.at[places].get(mode="fill", fill_value=0, unique_indices=True).sum(axis=1)
    if len(extra_entries):
        y += sum_rows(take(products, extra_entries), extra_rows, len(b))
    return jnp.sum(y * y)


def spmv_forms(problem: Problem) -> list[Form]:
    starts, columns, b = (table[0] for table in problem.tables[:3])
    lengths = numpy.diff(starts)
    rows, width = owners(lengths), int(numpy.median(lengths))
    extra_rows = owners(numpy.maximum(lengths - width, 0))
    within = numpy.arange(len(extra_rows)) - numpy.searchsorted(extra_rows, extra_rows)
    extra_entries = starts[extra_rows] + width + within
    shared = jax.device_put((b, columns))
    return [
        differentiate("segment sum", spmv_segments, *shared, rows),
        differentiate(
            "padded", partial(spmv_padded, width=width), *shared, starts, extra_entries, extra_rows
        ),
    ]


def md_force(direct: list[Array], listed: Array, box: float) -> list[Array]:
    """Each axis of the force, from each axis of the difference between two positions."""
    s = [d - box * jnp.rint(d * (1 / box)) for d in direct]
    squared = s[0] * s[0] + s[1] * s[1] + s[2] * s[2]
    near = listed & (squared < MD_CUTOFF**2)
    # The padding can pair an atom with itself, and 1 / 0 would spoil the gradient.
    q = 1 / jnp.where(near, squared, 1)
    g = jnp.where(near, 48 * q**3 * (q**3 - 0.5) * q, 0)
    return [g * part for part in s]


def md_lists(x: Array, _: Array, counts: Array, neighbours: Array, box: float) -> Array:
    """A row for each atom, and one gather of whole positions."""
    direct = x[:, None] - take(x, neighbours)
    listed = jnp.arange(neighbours.shape[1]) < counts[:, None]
    forces = md_force([direct[..., axis] for axis in range(3)], listed, box)
    return sum(jnp.sum(jnp.square(force.sum(axis=1))) for force in forces)


def md_columns(x: Array, _: Array, counts: Array, neighbours: Array, box: float) -> Array:
    """A column for each atom, and a gather for each axis. The sweep computes the pairs again."""

    def forces(axes: Array) -> list[Array]:
        listed = jnp.arange(len(neighbours))[:, None] < counts
        pairs = md_force([axis - take(axis, neighbours) for axis in axes], listed, box)
        return [force.sum(axis=0) for force in pairs]

    return sum(jnp.sum(force * force) for force in jax.checkpoint(forces)(x.T))


def md_scanned(x: Array, _: Array, counts: Array, neighbours: Array, box: float) -> Array:
    """As md_columns, with one neighbour of every atom at a time, which stays in a CPU's cache."""

    @partial(jax.checkpoint, prevent_cse=False)
    def add(total: Array, slot: tuple[Array, Array]) -> tuple[Array, None]:
        k, others = slot
        direct = (x - take(x, others)).T
        return total + jnp.stack(md_force(list(direct), k < counts, box)), None

    forces, _ = jax.lax.scan(add, jnp.zeros_like(x.T), (jnp.arange(len(neighbours)), neighbours))
    return jnp.sum(forces * forces)


def md_pairs(x: Array, _: Array, atoms: Array, others: Array, box: float) -> Array:
    forces = md_force([take(axis, atoms) - take(axis, others) for axis in x.T], True, box)
    return sum(jnp.sum(jnp.square(sum_rows(force, atoms, len(x)))) for force in forces)


def md_forms(problem: Problem) -> list[Form]:
    counts, box = problem.tables[0][0], MD_CELL * problem.n
    neighbours = problem.tables[1][:, : counts.max()]
    columns = jax.device_put(neighbours).T
    return [
        differentiate("lists", partial(md_lists, box=box), counts, neighbours),
        differentiate("columns", partial(md_columns, box=box), counts, columns),
        differentiate("scanned", partial(md_scanned, box=box), counts, columns),
        differentiate("pairs", partial(md_pairs, box=box), *listed_pairs(counts, neighbours)),
    ]


def pairs(x: Array, w: Array, height: int) -> Array:
    """Takes `height` rows at a time. If there are several bands, the sweep computes each again."""
    axes = x.T

    def band(rows: tuple[Array, Array]) -> Array:
        points, weights = rows
        squared = sum(jnp.square(points[:, k, None] - axes[k]) for k in range(3))
        return jnp.sum(weights * jnp.sum(w * jnp.exp(-10 * squared), axis=1))

    if height == len(w):
        return band((x, w))
    bands = x.reshape(-1, height, 3), w.reshape(-1, height)
    return jnp.sum(jax.lax.map(jax.checkpoint(band, prevent_cse=False), bands))


def pairs_forms(problem: Problem) -> list[Form]:
    """The bands suit a CPU's cache, a GPU's cache, and a GPU's memory."""
    heights = sorted({min(height, problem.n) for height in (16, 256, 4096)}, reverse=True)
    return [differentiate(f"bands of {h}", partial(pairs, height=h)) for h in heights]


def statements(x: Array, y: Array) -> Array:
    a = x * y
    b = a + x
    c = b * b
    d = c - y
    e = d / x
    return jnp.sum(e * a)


def statements_forms(_: Problem) -> list[Form]:
    return [
        differentiate("stored", statements),
        differentiate("recomputed", jax.checkpoint(statements, prevent_cse=False)),
    ]


FORMS: dict[str, Callable[[Problem], list[Form]]] = {
    "residual": residual_forms,
    "diffusion": jax_stepping.diffusion_forms,
    "long": jax_stepping.long_forms,
    "wave": jax_stepping.wave_forms,
    "spmv": spmv_forms,
    "md": md_forms,
    "pairs": pairs_forms,
    "small": jax_stepping.small_forms,
    "statements": statements_forms,
}


def forms(opening: protocol.Message) -> list[Form]:
    return FORMS[protocol.workload(opening)](Problem.of(opening))
