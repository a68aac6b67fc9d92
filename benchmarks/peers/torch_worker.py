"""One form of a case, in a process of its own: a compilation cannot be cancelled otherwise."""

import gc
import os
from multiprocessing.connection import Connection
from typing import Any

import protocol
import torch
from protocol import Message
from torch_forms import Form, Tensor

# How long each form is tried.
TRIAL_SECONDS = 0.05


class Worker:
    def __init__(self, opening: Message, form: Form) -> None:
        self.opening, self.form, self.function = opening, form, form.build(form.wrap)
        self.on_gpu = opening["row"]["device"] == "cuda"
        self.is_batch = opening["row"]["case"].startswith("batch/")
        self.wanted = [place["rows"] > 0 for place in opening["outputs"][1:]]
        self.graph: Any = None
        self.results: list[Tensor] = []
        self.inputs = [
            torch.from_numpy(array).to(opening["row"]["device"]).squeeze(0)
            for array in protocol.arrays(opening, "inputs")
        ]
        if self.is_batch:
            self.inputs[1] = self.inputs[1].T.contiguous()
        self.seed: Tensor = None

    def evaluate(self) -> list[Tensor]:
        """The values, then the gradients. Those of black_scholes stay a tensor per column."""
        arguments, leaves = [], []
        for tensor, wanted in zip(self.inputs, self.wanted, strict=True):
            split = wanted and protocol.workload(self.opening) == "black_scholes"
            parts = [t.detach().requires_grad_(wanted) for t in (tensor if split else [tensor])]
            arguments.append(parts if split else parts[0])
            leaves += parts if wanted else []
        values = self.function(*arguments)
        if self.seed is None:
            self.seed = torch.ones_like(values)
        return [values.detach(), *torch.autograd.grad(values, leaves, self.seed)]

    def call(self) -> None:
        if self.graph:
            self.graph.replay()
        else:
            # Freed first, so that the allocator hands out the same memory.
            self.results = []
            self.results = self.evaluate()
        if self.on_gpu:
            torch.cuda.synchronize()

    def release(self) -> None:
        """The other forms and tools need the GPU's memory too."""
        self.results = []
        gc.collect()
        if self.on_gpu:
            torch.cuda.empty_cache()

    def compile(self) -> None:
        self.call()
        self.release()

    def capture(self) -> None:
        """PyTorch wants a run on another stream than the default one first."""
        stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
        with torch.cuda.stream(stream):
            self.call()
        self.release()
        with torch.cuda.graph(graph, stream=stream):
            self.results = self.evaluate()
        self.graph = graph

    def trial(self) -> tuple[float, list[float]]:
        """The best time of a few runs, and the size of each result."""
        self.call()
        times = [self.run(1)]
        while sum(times) < TRIAL_SECONDS:
            times.append(self.run(1))
        sizes = [float(result.abs().sum()) for result in self.results]
        if not self.graph:
            self.release()
        return min(times), sizes

    def run(self, repeats: int) -> float:
        return protocol.timed(self.call, repeats)

    def read(self) -> None:
        values, *gradients = self.results
        if self.is_batch and self.wanted[1]:
            gradients = [torch.stack(gradients).view(-1, len(values)).T]
        outputs = [array for array in protocol.arrays(self.opening, "outputs") if array.size]
        for output, result in zip(outputs, [values, *gradients], strict=True):
            torch.from_numpy(output).copy_(result.reshape(output.shape))


def work(opening: Message, form: Form, pipe: Connection) -> None:
    """Answers each (method, arguments...) with (result, None) or (None, error)."""
    os.setpgrp()
    # The harness waits for the end of the peer's output, which a worker must not hold open.
    os.dup2(2, 1)
    worker = None
    while True:
        method, *arguments = pipe.recv()
        try:
            worker = worker or Worker(opening, form)
            pipe.send((getattr(worker, method)(*arguments), None))
        except Exception as error:
            pipe.send((None, " ".join(f"{type(error).__name__}: {error}".split())[:200]))
