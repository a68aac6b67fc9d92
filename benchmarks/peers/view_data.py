"""What the peers' forms of view/workloads.h share: its constants, and other arrangements of its
tables. Like our own forms, a peer may arrange the tables before it is timed."""

import math
from dataclasses import dataclass
from typing import Any

import numpy
import protocol

WAVE_HALO = 4
WAVE_WEIGHTS = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)
MD_CELL, MD_CUTOFF = 1.68, 2.5

# The first tables hold whole numbers.
INTEGER_TABLES = 2


@dataclass(frozen=True)
class Problem:
    n: int
    steps: int
    tables: list[Any]

    @staticmethod
    def of(opening: protocol.Message) -> "Problem":
        tables = protocol.arrays(opening, "tables")
        for k in range(INTEGER_TABLES):
            tables[k] = tables[k].astype(numpy.int32)
        return Problem(opening["n"], opening["steps"], tables)


def wave_depth(n: int) -> int:
    return n // 2 - 6


def wave_source(step: int) -> float:
    a = 0.25 * (step - 10)
    return (1 - 2 * a * a) * math.exp(-a * a)


def owners(lengths: Any) -> Any:
    """For rows of these lengths, the row of each entry."""
    return numpy.repeat(numpy.arange(len(lengths), dtype=numpy.int32), lengths)


def listed_pairs(counts: Any, neighbours: Any) -> tuple[Any, Any]:
    """Both atoms of each pair in the neighbour lists."""
    return owners(counts), neighbours[numpy.arange(neighbours.shape[1]) < counts[:, None]]
