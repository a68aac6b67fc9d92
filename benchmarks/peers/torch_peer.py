"""The tool `pytorch`. A case's forms compile side by side, and the fastest is kept."""

import contextlib
import math
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from typing import Any

import protocol
from protocol import Message

# torch.compile takes several times as long as XLA, even for one kernel.
PATIENCE = 3 * protocol.PATIENCE


class Remote:
    """A torch_worker.Worker. Forking spares each the import, and is safe until CUDA starts."""

    def __init__(self, opening: Message, form: Any) -> None:
        import torch_worker

        self.form, self.name = form, form.name
        self.pipe, theirs = multiprocessing.Pipe()

        def work() -> None:
            self.pipe.close()
            torch_worker.work(opening, form, theirs)

        self.process = multiprocessing.get_context("fork").Process(target=work)
        self.process.start()
        theirs.close()

    def receive(self) -> Any:
        try:
            result, error = self.pipe.recv()
        except EOFError:
            result, error = None, "its process ended"
        if error:
            raise RuntimeError(error)
        return result

    def ask(self, *request: object) -> Any:
        self.pipe.send(request)
        return self.receive()

    def stop(self) -> None:
        """Its group holds the compilers that it started."""
        if self.process.pid and self.process.is_alive():
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.kill()
        self.process.join()


class Peer:
    def __init__(self, opening: Message) -> None:
        protocol.require("torch")
        import torch
        import torch._dynamo
        import torch_forms

        self.opening, self.on_gpu = opening, opening["row"]["device"] == "cuda"
        if self.on_gpu and not torch.cuda.is_available():
            raise protocol.Missing("PyTorch has no cuda device")
        forms = torch_forms.forms(opening["steps"])[protocol.workload(opening)]
        self.remotes = [Remote(opening, form) for form in forms]
        self.ready = self.remotes[:1]
        self.notes: dict[str, str] = {}

    def compile(self) -> None:
        """The first form is eager, and runs alone because it needs the most memory."""
        deadline = time.monotonic() + PATIENCE
        for remote in self.remotes[1:]:
            remote.pipe.send(("compile",))
        for remote in self.remotes[1:]:
            try:
                if not remote.pipe.poll(max(deadline - time.monotonic(), 0)):
                    raise RuntimeError(f"not compiled in {PATIENCE:g} s")
                remote.receive()
                self.ready.append(remote)
            except RuntimeError as error:
                self.notes[remote.name] = str(error)
                remote.stop()

    def trials(self, remote: Remote) -> tuple[float, list[float]]:
        seconds, sizes = remote.ask("trial")
        self.notes[remote.name] = f"{1e3 * seconds:.4g} ms"
        if self.on_gpu and remote.form.graph:
            try:
                remote.ask("capture")
                remote.name += ", graph"
            except RuntimeError as error:
                self.notes[f"{remote.name}, graph"] = str(error)
            seconds, sizes = remote.ask("trial")
            self.notes[remote.name] = f"{1e3 * seconds:.4g} ms"
        return seconds, sizes

    def prepare(self) -> Message:
        best, fastest, expected = None, math.inf, None
        for remote in self.ready:
            loser: Remote | None = remote
            try:
                seconds, sizes = self.trials(remote)
                expected = expected or sizes
                if not all(
                    math.isclose(a, b, rel_tol=1e-10) for a, b in zip(sizes, expected, strict=True)
                ):
                    raise RuntimeError("disagrees with the first")
                if seconds < fastest:
                    loser, best, fastest = best, remote, seconds
            # Such as a form that needs more memory than there is.
            except RuntimeError as error:
                self.notes[f"{remote.name} failed"] = str(error)
            if loser:
                loser.stop()
        notes = "; ".join(f"{name}: {note}" for name, note in self.notes.items())
        row = self.opening["row"]
        print(f"bench: {row['case']}: pytorch: {notes}", file=sys.stderr, flush=True)
        if not best:
            raise RuntimeError(f"no form ran: {notes}")
        self.best = best
        details: Message = {"form": best.name}
        if row["case"].startswith("batch/"):
            details["layout"] = "left"
        if not self.on_gpu:
            details["threads"] = len(os.sched_getaffinity(0))
        return details

    def run(self, repeats: int) -> float:
        return float(self.best.ask("run", repeats))

    def read(self) -> None:
        self.best.ask("read")


def main() -> None:
    with tempfile.TemporaryDirectory() as cache, contextlib.ExitStack() as cleanup:
        os.environ.update(
            TORCHINDUCTOR_CACHE_DIR=cache,
            # A pool of compilers takes longer to start than a few kernels do to compile.
            TORCHINDUCTOR_COMPILE_THREADS="1",
            # Spares the compiler a trial build for each of the processor's extensions.
            TORCHINDUCTOR_VEC_ISA_OK="1",
            # Looks for a GPU without starting CUDA, which would not survive the fork.
            PYTORCH_NVML_BASED_CUDA_CHECK="1",
        )

        def start(opening: Message) -> Peer:
            peer = Peer(opening)
            for remote in peer.remotes:
                cleanup.callback(remote.stop)
            return peer

        protocol.serve(start)


if __name__ == "__main__":
    main()
    # An orderly exit takes a second to unload PyTorch.
    os._exit(0)
