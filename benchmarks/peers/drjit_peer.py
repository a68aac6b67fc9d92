"""The tool `drjit`. Each form is frozen, so that a run replays its kernels and traces nothing."""

import os
import sys
from functools import partial
from typing import Any

import protocol
from protocol import Message

# How often each form is tried, after the run that compiles it.
TRIALS = 3


class Peer:
    def __init__(self, opening: Message) -> None:
        protocol.require("drjit")
        import drjit as dr

        on_gpu = opening["row"]["device"] == "cuda"
        backend = dr.JitBackend.CUDA if on_gpu else dr.JitBackend.LLVM
        if not dr.has_backend(backend):
            raise protocol.Missing(f"Dr.Jit has no {backend.name} back end")
        dr.set_backend(backend)
        # With it, doubles on CUDA are good to 1e-7 alone, and fail the check.
        dr.set_flag(dr.JitFlag.FastMath, not on_gpu)
        import drjit_batch
        import drjit_view

        self.opening, self.sync, self.freeze = opening, dr.sync_thread, dr.freeze
        self.family = drjit_view if opening["row"]["case"].startswith("view/") else drjit_batch
        self.forms, self.inputs = self.family.start(opening)
        self.results: Any = None

    def once(self, frozen: Any) -> None:
        # Freed first, so that the allocator hands out the same memory.
        self.results = None
        self.results = frozen(*self.inputs)
        self.sync()

    def prepare(self) -> Message:
        seconds, runs = {}, {}
        first: list[Any] = []
        for name, form in self.forms.items():
            run = runs[name] = partial(self.once, self.freeze(lambda p, z, f=form: f(p, z)))
            run()
            seconds[name] = min(protocol.timed(run, 1) for _ in range(TRIALS))
            if self.opening["check"]:
                first = first or self.host_results()
                protocol.require_equal(name, self.host_results(), first)
        row, best = self.opening["row"], min(seconds, key=seconds.__getitem__)
        notes = "; ".join(f"{name}: {1e3 * time:.4g} ms" for name, time in seconds.items())
        print(f"bench: {row['case']}: drjit: {notes}", file=sys.stderr, flush=True)
        self.best = runs[best]
        threads = {"threads": len(os.sched_getaffinity(0))} if row["device"] == "cpu" else {}
        layout = {"layout": "left"} if row["case"].startswith("batch/") else {}
        return {"form": best} | layout | threads

    def run(self, repeats: int) -> float:
        return protocol.timed(self.best, repeats)

    def host_results(self) -> list[Any]:
        self.read()
        return [output.copy() for output in protocol.arrays(self.opening, "outputs")]

    def read(self) -> None:
        self.family.read(self.results, protocol.arrays(self.opening, "outputs"))


if __name__ == "__main__":
    protocol.serve(Peer)
