"""The child's side of harness/entrant.h, for the peers in Python."""

import importlib.util
import json
import mmap
import os
import sys
import time
import traceback
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

Message = dict[str, Any]

# The seconds that a form may take to compile.
PATIENCE = float(os.environ.get("ADTAPE_BENCH_PATIENCE", "15"))


class Missing(Exception):
    """Why the peer cannot run here."""


class CannotRun(Exception):
    """Why the case is beyond the peer, such as a lack of memory or time."""


class Peer(Protocol):
    def prepare(self) -> Message:
        """Returns keys for the tool's row."""

    def run(self, repeats: int) -> float:
        """Returns the seconds for all."""

    def read(self) -> None:
        """Fills the outputs."""


@runtime_checkable
class Compiles(Protocol):
    """A peer with work that may go on beside the other tools' compiling."""

    def compile(self) -> None:
        """Comes before `prepare`, and must compare no times."""


def case_name(opening: Message) -> str:
    """Without its family."""
    return str(opening["row"]["case"].split("/")[1])


def workload(opening: Message) -> str:
    """The case's name up to any hyphen, which leaves out a size."""
    return case_name(opening).split("-")[0]


def cache_folder(opening: Message) -> str:
    """An empty place for compiled code, so that no case profits from an earlier one's."""
    row = opening["row"]
    name = f"{row['tool']}-{row['device']}-{case_name(opening)}"
    return str(Path(os.environ["XDG_CACHE_HOME"]) / name)


def arrays(opening: Message, kind: str) -> list[Any]:
    """The "inputs", "outputs" or "tables", as matrices in the harness's memory."""
    import numpy

    memory = numpy.frombuffer(mmap.mmap(opening["file"], 0), numpy.float64)

    def array(start: int, rows: int, columns: int) -> Any:
        return memory[start : start + rows * columns].reshape(rows, columns)

    return [array(**place) for place in opening[kind]]


def require_equal(form: str, results: list[Any], expected: list[Any]) -> None:
    """The harness checks only the fastest form, so under --check the others are compared here."""
    for actual, wanted in zip(results, expected, strict=True):
        tolerance = 1e-10 * abs(wanted).max(initial=0)
        if actual.shape != wanted.shape or not (abs(actual - wanted) <= tolerance).all():
            raise RuntimeError(f"the form '{form}' disagrees with the first")


def left_out(forms: Iterable[str], timed_forms: Container[str]) -> Message:
    """The row's key for the forms that got no time, since one of them may have been the fastest."""
    names = [name for name in forms if name not in timed_forms]
    return {"left_out": "; ".join(names)} if names else {}


def is_out_of_memory(error: Exception) -> bool:
    """JAX and Dr.Jit say so only in a RuntimeError's message."""
    return "out of memory" in str(error).lower() or "RESOURCE_EXHAUSTED" in str(error)


def timed(call: Callable[[], object], repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    return time.perf_counter() - start


def send(reply: Message) -> None:
    print(json.dumps(reply), flush=True)


def answer(peer: Peer, request: Message) -> Message:
    if request["do"] == "compile":
        if isinstance(peer, Compiles):
            peer.compile()
        return {}
    if request["do"] == "prepare":
        return peer.prepare()
    if request["do"] == "run":
        return {"seconds": peer.run(request["repeats"])}
    peer.read()
    return {}


def serve(start: Callable[[Message], Peer], resumed: Message | None = None) -> None:
    """`resumed` is the opening of a process that replaced itself while preparing."""
    try:
        peer = start(resumed or json.loads(sys.stdin.readline()))
        send(peer.prepare() if resumed else {})
        for line in sys.stdin:
            send(answer(peer, json.loads(line)))
    except Missing as reason:
        send({"missing": str(reason)})
    except (CannotRun, MemoryError) as reason:
        send({"cannot_run": str(reason)[:300] or "out of memory"})
    except Exception as error:
        traceback.print_exc()
        send({"error": f"{type(error).__name__}: {error}"[:300]})


def require(module: str) -> None:
    if not importlib.util.find_spec(module):
        raise Missing(f"python3 cannot import {module}")
