"""The tool `drjit`. Each form is frozen, so that a run replays its kernels and traces nothing."""

import os
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import protocol
from protocol import Message

# How often each form is tried, after the run that compiles it. A slow one stops at the time.
TRIALS, TRIAL_SECONDS = 3, 1.0


class Peer:
    def __init__(self, opening: Message) -> None:
        protocol.require("drjit")
        os.environ["DRJIT_CACHE_DIR"] = protocol.cache_folder(opening)
        import drjit as dr

        on_gpu = opening["row"]["device"] == "cuda"
        backend = dr.JitBackend.CUDA if on_gpu else dr.JitBackend.LLVM
        if not dr.has_backend(backend):
            raise protocol.Missing(f"Dr.Jit has no {backend.name} back end")
        dr.set_backend(backend)
        # With it, doubles on CUDA are good to 1e-7 alone, and fail the check.
        dr.set_flag(dr.JitFlag.FastMath, not on_gpu)
        import drjit_batch
        import drjit_batch_stepped
        import drjit_view

        self.opening, self.sync, self.freeze = opening, dr.sync_thread, dr.freeze
        self.write_outputs: Callable[[Any, list[Any]], None]
        if opening["row"]["case"].startswith("view/"):
            self.forms, self.inputs = drjit_view.start(opening)
            self.write_outputs = drjit_view.read
        else:
            batches = drjit_batch.FORMS | drjit_batch_stepped.forms(opening["n"], opening["steps"])
            self.forms = batches[protocol.case_name(opening)]
            self.inputs = drjit_batch.arguments(opening)
            self.write_outputs = drjit_batch.read
        self.results: Any = None
        # Each form's run, and the time of its first, which traces and compiles.
        self.compiled: dict[str, tuple[Callable[[], None], float]] = {}

    def once(self, frozen: Any) -> None:
        # Freed first, so that the allocator hands out the same memory.
        self.results = None
        self.results = frozen(*self.inputs)
        self.sync()

    def compile(self) -> None:
        """A form that fails is left out, but under --check all must run."""
        import drjit as dr
        from drjit_stepping import Stepwise

        errors = []
        for name, form in self.forms.items():
            stepwise = isinstance(form, Stepwise)
            run = partial(
                self.once, form if stepwise else self.freeze(lambda p, z, f=form: f(p, z))
            )
            try:
                self.compiled[name] = run, protocol.timed(run, 1)
            except RuntimeError as error:
                if self.opening["check"]:
                    raise
                errors.append(error)
                case = self.opening["row"]["case"]
                print(f"bench: {case}: drjit: {name}: {error}", file=sys.stderr, flush=True)
            # The allocator would keep this form's memory from the tools that compile beside us.
            self.results = None
            dr.flush_malloc_cache()
        if self.compiled:
            return
        for failure in errors:
            if not protocol.is_out_of_memory(failure):
                raise failure
        raise protocol.CannotRun("every form ran out of memory")

    def prepare(self) -> Message:
        seconds = {}
        first: list[Any] = []
        for name, (run, _) in self.compiled.items():
            trials = [protocol.timed(run, 1)]
            while len(trials) < TRIALS and sum(trials) < TRIAL_SECONDS:
                trials.append(protocol.timed(run, 1))
            seconds[name] = min(trials)
            if self.opening["check"]:
                first = first or self.host_results()
                protocol.require_equal(name, self.host_results(), first)
        row, best = self.opening["row"], min(seconds, key=seconds.__getitem__)
        notes = "; ".join(f"{name}: {1e3 * time:.4g} ms" for name, time in seconds.items())
        print(f"bench: {row['case']}: drjit: {notes}", file=sys.stderr, flush=True)
        self.best, first_seconds = self.compiled[best]
        details = {"form": best, "prepare_seconds": max(first_seconds - seconds[best], 0)}
        threads = {"threads": len(os.sched_getaffinity(0))} if row["device"] == "cpu" else {}
        layout = {"layout": "left"} if row["case"].startswith("batch/") else {}
        return details | layout | threads | protocol.left_out(self.forms, seconds)

    def run(self, repeats: int) -> float:
        return protocol.timed(self.best, repeats)

    def host_results(self) -> list[Any]:
        self.read()
        return [output.copy() for output in protocol.arrays(self.opening, "outputs")]

    def read(self) -> None:
        self.write_outputs(self.results, protocol.arrays(self.opening, "outputs"))


if __name__ == "__main__":
    protocol.serve(Peer)
