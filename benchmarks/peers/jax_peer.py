"""The tool `jax`.

It is started again, with a JSON argument, to be rid of compilations that ran out of time.
"""

import json
import os
import sys
from typing import NoReturn

import protocol
from protocol import Message


def configure(opening: Message) -> None:
    """Sets what JAX reads when it is imported."""
    os.environ.update(
        JAX_PLATFORMS=opening["row"]["device"],
        JAX_ENABLE_X64="1",
        JAX_COMPILATION_CACHE_DIR=protocol.cache_folder(opening),
        JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0",
        # The other tools need some of the GPU's memory.
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
        XLA_CLIENT_MEM_FRACTION="0.6",
    )
    # With rows of 2^16 pairs, XLA's tuning of fusions runs for over a minute, and gains nothing on
    # the forms for which it ends.
    if opening["row"]["case"] == "view/pairs" and opening["row"]["device"] == "cuda":
        os.environ["XLA_FLAGS"] = "--xla_gpu_experimental_enable_fusion_autotuner=false"
    # JAX refuses to see the fraction under its older name too.
    os.environ.pop("XLA_PYTHON_CLIENT_MEM_FRACTION", None)


def require_device(device: str) -> None:
    protocol.require("jax")
    import jax

    try:
        jax.devices()
    # JAX asserts, if the platform's plugin is not installed.
    except (RuntimeError, AssertionError) as error:
        raise protocol.Missing(f"JAX has no {device} device: {error}") from None


class Peer:
    def __init__(self, opening: Message) -> None:
        configure(opening)
        require_device(opening["row"]["device"])
        import jax_batch
        import jax_batch_stepped
        import jax_search
        import jax_view

        self.opening = opening
        if opening["row"]["case"].startswith("view/"):
            forms = jax_view.forms(opening)
        else:
            batches = jax_batch.FORMS | jax_batch_stepped.forms(opening["steps"])
            forms = batches[protocol.case_name(opening)]
        # What an earlier process of ours chose, if this one was started again.
        self.chosen: Message | None = opening.get("chosen")
        forms = [form for form in forms if not self.chosen or form.name == self.chosen["form"]]
        self.search = jax_search.Search(forms, protocol.arrays(opening, "inputs"))
        if self.chosen:
            self.compile()

    def compile(self) -> None:
        self.search.compile(protocol.PATIENCE)

    def prepare(self) -> Message:
        row = self.opening["row"]
        self.best, notes = self.search.choose(compare=self.opening["check"])
        if self.chosen:
            return self.chosen
        print(f"bench: {row['case']}: jax: {'; '.join(notes)}", file=sys.stderr, flush=True)
        name = self.best.form.name
        details: Message = {"form": name, "prepare_seconds": self.search.compile_seconds[name]}
        details |= protocol.left_out((f.name for f in self.search.forms), self.search.timed_forms)
        if self.best.form.layout:
            details["layout"] = "right" if self.best.form.layout == "right" else "left"
        if row["device"] == "cpu":
            details["threads"] = len(os.sched_getaffinity(0))
        if self.search.is_compiling():
            self.restart(details)
        return details

    def restart(self, chosen: Message) -> NoReturn:
        """A compilation cannot be cancelled, and it would disturb every tool's timing."""
        resume = json.dumps(self.opening | {"chosen": chosen})
        os.execv(sys.executable, [sys.executable, __file__, resume])

    def run(self, repeats: int) -> float:
        return protocol.timed(self.best.run, repeats)

    def read(self) -> None:
        self.best.read(protocol.arrays(self.opening, "outputs"))


if __name__ == "__main__":
    protocol.serve(Peer, json.loads(sys.argv[1]) if len(sys.argv) > 1 else None)
    # An orderly exit would wait for compilations, and takes a second to unload CUDA.
    os._exit(0)
