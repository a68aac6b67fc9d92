"""Compiling a case's forms side by side, and keeping the fastest."""

import math
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any

import jax
import numpy
import protocol
from jax_form import Array, Form, Layout

# How long each form is tried.
TRIAL_SECONDS = 0.1


class Compiled:
    def __init__(self, form: Form, executable: Any, inputs: tuple[Array, ...]) -> None:
        self.form, self.executable, self.inputs = form, executable, inputs
        self.results: Any = None

    def run(self) -> None:
        # Freed first, so that the allocator hands out the same memory.
        self.results = None
        self.results = self.executable(*self.inputs)
        # The results of one call become ready together.
        self.results[0].block_until_ready()

    def trial(self) -> float:
        """The best time of a few runs, after one that loads the kernels."""
        self.run()
        best, deadline = math.inf, time.perf_counter() + TRIAL_SECONDS
        while best == math.inf or time.perf_counter() < deadline:
            start = time.perf_counter()
            self.run()
            best = min(best, time.perf_counter() - start)
        return best

    def host_results(self) -> list[Any]:
        """As in the harness: row-major, and empty where there is no gradient."""
        arrays = [numpy.asarray([] if result is None else result) for result in self.results]
        if self.form.layout in ("left", "columns"):
            arrays[2] = arrays[2].T
        return arrays

    def read(self, outputs: list[Any]) -> None:
        for output, result in zip(outputs, self.host_results(), strict=True):
            output[...] = result.reshape(output.shape)


class Search:
    def __init__(self, forms: list[Form], inputs: list[Any]) -> None:
        self.forms = forms
        # An array of one row is a vector.
        self.inputs = jax.block_until_ready(
            [jax.device_put(array[0] if len(array) == 1 else array) for array in inputs]
        )
        self.arranged: dict[Layout | None, Array] = {}
        self.compilations: list[Future[Any]] = []
        # By form, with its tracing.
        self.compile_seconds: dict[str, float] = {}
        self.timed_forms: set[str] = set()

    def arrange(self, layout: Layout | None) -> tuple[Array, Array]:
        if layout not in self.arranged:
            rows = self.inputs[1]
            if layout == "columns":
                self.arranged[layout] = jax.jit(lambda rows: tuple(rows.T))(rows)
            else:
                self.arranged[layout] = rows.T if layout == "left" else rows
        return self.inputs[0], self.arranged[layout]

    def arguments(self, form: Form) -> tuple[Array, ...]:
        return *self.arrange(form.layout), *form.tables

    def is_compiling(self) -> bool:
        return not all(compilation.done() for compilation in self.compilations)

    def compile(self, patience: float) -> None:
        """Gives each form `patience` seconds, and the first as long as it takes. Tracing
        holds the interpreter's lock, so only the compilations run side by side."""
        pool = ThreadPoolExecutor(len(self.forms))
        for form in self.forms:
            arguments = self.arguments(form)
            start = time.perf_counter()
            lowered = jax.jit(form.function).lower(*arguments)
            self.compilations.append(pool.submit(self.finish_compiling, form, lowered, start))
        wait(self.compilations, patience)
        wait(self.compilations[:1])

    def finish_compiling(self, form: Form, lowered: Any, start: float) -> Any:
        executable = lowered.compile()
        self.compile_seconds[form.name] = time.perf_counter() - start
        return executable

    def choose(self, compare: bool) -> tuple[Compiled, list[str]]:
        """The fastest form, and a note on each. With `compare`, all must run and agree."""
        notes = {form.name: "not compiled in time" for form in self.forms}
        timed: list[tuple[float, Compiled]] = []
        first: list[Any] = []
        has_failed = False
        for form, compilation in zip(self.forms, self.compilations, strict=True):
            if not compilation.done():
                continue
            try:
                compiled = Compiled(form, compilation.result(), self.arguments(form))
                seconds = compiled.trial()
            except (RuntimeError, ValueError) as error:
                if compare:
                    raise
                has_failed |= not protocol.is_out_of_memory(error)
                notes[form.name] = str(error).splitlines()[0][:100]
                continue
            if compare:
                first = first or compiled.host_results()
                protocol.require_equal(form.name, compiled.host_results(), first)
            notes[form.name] = f"{1e3 * seconds:.4g} ms"
            compiled.results = None
            self.timed_forms.add(form.name)
            timed.append((seconds, compiled))
        lines = [f"{name}: {note}" for name, note in notes.items()]
        if not timed:
            kind = RuntimeError if has_failed else protocol.CannotRun
            raise kind(f"no form ran: {'; '.join(lines)}")
        return min(timed, key=lambda entry: entry[0])[1], lines
