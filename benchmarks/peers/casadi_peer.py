"""The tool `casadi`, for the scalar and control cases.

The form `vm` is interpreted, as one SX function where that fits. The form `c` keeps its maps
and is compiled, because an unrolled problem would take minutes to compile.
"""

import os
import tempfile
import time
from typing import Any

import protocol
from protocol import Message


def compiled(function: Any, optimise: bool) -> Any:
    import casadi

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        options = {"flags": ["-O3" if optimise else "-O0", "-march=native"], "cleanup": False}
        library = casadi.Importer(function.generate("mapped.c"), "shell", options)
        os.chdir("/")
    return casadi.external(function.name(), library)


class Peer:
    def __init__(self, opening: Message) -> None:
        protocol.require("casadi")
        self.opening = opening
        self.inputs = protocol.arrays(opening, "inputs")
        self.outputs = protocol.arrays(opening, "outputs")
        self.is_scalar = opening["row"]["case"].startswith("scalar/")

    def build(self) -> Any:
        import casadi_control
        import casadi_scalar

        workload, n = protocol.workload(self.opening), self.opening["n"]
        interpreted, optimise = self.opening["row"]["layout"] == "vm", not self.opening["check"]
        if self.is_scalar:
            widths = [array.size for array in self.inputs]
            both = casadi_scalar.gradient(workload, widths, n, self.opening["steps"], interpreted)
            return both if interpreted else compiled(both, optimise)
        if interpreted:
            return casadi_control.callback(n, workload == "hessian")
        return compiled(casadi_control.callback(1, workload == "hessian").map(n), optimise)

    def prepare(self) -> Message:
        import numpy

        start = time.perf_counter()
        self.function = self.build()
        # A buffer spares each call the conversions between Python's arrays and CasADi's.
        self.buffer, self.call = self.function.buffer()
        self.results = [numpy.zeros(self.function.nnz_out(k)) for k in range(self.function.n_out())]
        for index, array in enumerate(self.inputs):
            self.buffer.set_arg(index, memoryview(array.ravel()))
        for index, array in enumerate(self.results):
            self.buffer.set_res(index, memoryview(array))
        return {"prepare_seconds": time.perf_counter() - start}

    def run(self, repeats: int) -> float:
        return protocol.timed(self.call, repeats)

    def read(self) -> None:
        if self.is_scalar:
            self.outputs[0][:], self.outputs[1][:] = self.results
            return
        blocks = self.outputs[0].reshape(self.opening["n"], -1, 5)
        blocks[:] = 0
        triplets = zip(*self.function.sparsity_out(0).get_triplet(), self.results[0], strict=True)
        for row, column, value in triplets:
            blocks[column // 5, row % blocks.shape[1], column % 5] = value


if __name__ == "__main__":
    protocol.serve(Peer)
