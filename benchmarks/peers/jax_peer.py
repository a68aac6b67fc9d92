"""The tool `jax`: the child's side of harness/entrant.h.

It is started again, with a JSON argument, to be rid of compilations that ran out of time.
"""

import json
import mmap
import os
import sys
import time
import traceback
from pathlib import Path
from typing import Any, NoReturn

Message = dict[str, Any]


def send(reply: Message) -> None:
    print(json.dumps(reply), flush=True)


def configure(device: str) -> None:
    """Sets what JAX reads when it is imported."""
    cache = Path(os.environ["XDG_CACHE_HOME"]) / "jax"
    os.environ.update(
        JAX_PLATFORMS=device,
        JAX_ENABLE_X64="1",
        JAX_COMPILATION_CACHE_DIR=str(cache),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        # The other tools need some of the GPU's memory.
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        XLA_CLIENT_MEM_FRACTION="0.6",
    )
    # JAX refuses to see the fraction under its older name too.
    os.environ.pop("XLA_PYTHON_CLIENT_MEM_FRACTION", None)


class Peer:
    def __init__(self, opening: Message) -> None:
        import jax_batch
        import jax_search
        import jax_view
        import numpy

        self.opening = opening
        memory = numpy.frombuffer(mmap.mmap(opening["file"], 0), numpy.float64)

        def array(start: int, rows: int, columns: int) -> Any:
            return memory[start : start + rows * columns].reshape(rows, columns)

        self.outputs = [array(**place) for place in opening["outputs"]]
        self.case: str = opening["row"]["case"]
        workload = self.case.split("/")[1].split("-")[0]
        forms = (jax_batch.FORMS | jax_view.forms(opening["steps"]))[workload]
        self.search = jax_search.Search(forms, [array(**place) for place in opening["inputs"]])

    def prepare(self, only: str | None = None) -> Message:
        patience = float(os.environ.get("ADTAPE_BENCH_PATIENCE", "15"))
        self.best, notes = self.search.run(only, patience, compare=self.opening["check"])
        if only is None:
            print(f"bench: {self.case}: jax: {'; '.join(notes)}", file=sys.stderr, flush=True)
        if self.search.is_compiling():
            self.restart(self.best.form.name)
        details: Message = {"form": self.best.form.name}
        if self.best.form.layout:
            details["layout"] = "right" if self.best.form.layout == "right" else "left"
        if self.opening["row"]["device"] == "cpu":
            details["threads"] = len(os.sched_getaffinity(0))
        return details

    def restart(self, form: str) -> NoReturn:
        """A compilation cannot be cancelled, and it would disturb every tool's timing."""
        resume = json.dumps({"opening": self.opening, "form": form})
        os.execv(sys.executable, [sys.executable, __file__, resume])

    def answer(self, request: Message) -> Message:
        if request["do"] == "prepare":
            return self.prepare()
        if request["do"] == "run":
            start = time.perf_counter()
            for _ in range(request["repeats"]):
                self.best.run()
            return {"seconds": time.perf_counter() - start}
        self.best.read(self.outputs)
        return {}


def why_missing(device: str) -> str | None:
    try:
        import jax
    except ImportError:
        return "python3 cannot import jax"
    try:
        jax.devices()
    # JAX asserts, if the platform's plugin is not installed.
    except (RuntimeError, AssertionError) as error:
        return f"JAX has no {device} device: {error}"
    return None


def serve() -> None:
    resume = json.loads(sys.argv[1]) if len(sys.argv) > 1 else None
    opening = resume["opening"] if resume else json.loads(sys.stdin.readline())
    configure(opening["row"]["device"])
    if missing := why_missing(opening["row"]["device"]):
        send({"missing": missing})
        return
    peer = Peer(opening)
    send(peer.prepare(resume["form"]) if resume else {})
    for line in sys.stdin:
        send(peer.answer(json.loads(line)))


if __name__ == "__main__":
    try:
        serve()
    except Exception as error:
        traceback.print_exc()
        send({"error": f"{type(error).__name__}: {error}"[:300]})
    # An orderly exit would wait for compilations, and takes a second to unload CUDA.
    os._exit(0)
