"""The tool `casadi`: the child's side of harness/entrant.h, for control/family.h.

The form `vm` is all intervals as one SX function. The form `c` maps one interval's function
over them and compiles that, because the unrolled problem would take minutes to compile.
"""

import importlib.util
import json
import mmap
import os
import sys
import tempfile
import time
from typing import Any

Message = dict[str, Any]
STEP, CART, POLE, LENGTH, GRAVITY = 0.02, 1.0, 0.3, 0.5, 9.81


def callback(intervals: int, hessian: bool) -> Any:
    import casadi

    def rates(x: Any, force: Any) -> Any:
        s, c = casadi.sin(x[1]), casadi.cos(x[1])
        pull = LENGTH * (x[3] * x[3]) + GRAVITY * c
        push = (force + POLE * s * pull) / (CART + POLE * (s * s))
        return casadi.vertcat(x[2], x[3], push, (c * push + GRAVITY * s) / -LENGTH)

    start = casadi.SX.sym("start", 5)
    stage = end = start[:4]
    for reach, weight in ((0.5, 1 / 6), (0.5, 1 / 3), (1, 1 / 3), (0, 1 / 6)):
        rate = rates(stage, start[4])
        stage, end = start[:4] + reach * STEP * rate, end + weight * STEP * rate
    step = casadi.Function("step", [start], [end, STEP * start[4] ** 2])
    w, multipliers = casadi.SX.sym("w", 5 * intervals), casadi.SX.sym("l", 4 * intervals)
    ends, costs = step.map(intervals)(casadi.reshape(w, 5, intervals))
    if hessian:
        lagrangian = casadi.sum2(costs) + casadi.dot(multipliers, casadi.vec(ends))
        matrix = casadi.tril(casadi.hessian(lagrangian, w)[0])
    else:
        matrix = casadi.jacobian(casadi.vec(ends), w)
    return casadi.Function("callback", [w, multipliers], [matrix], {"cse": True})


def compiled(function: Any) -> Any:
    import casadi

    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        options = {"flags": ["-O3", "-march=native"], "cleanup": False}
        library = casadi.Importer(function.generate("mapped.c"), "shell", options)
        os.chdir("/")
    return casadi.external(function.name(), library)


class Peer:
    def __init__(self, opening: Message) -> None:
        import numpy

        self.opening = opening
        memory = numpy.frombuffer(mmap.mmap(opening["file"], 0), numpy.float64)
        self.arrays = [
            memory[place["start"] :][: place["rows"] * place["columns"]]
            for place in opening["inputs"] + opening["outputs"]
        ]

    def prepare(self) -> Message:
        import numpy

        start = time.perf_counter()
        row, intervals = self.opening["row"], self.opening["inputs"][0]["rows"]
        hessian = "hessian" in row["case"]
        if row["layout"] == "vm":
            self.function = callback(intervals, hessian)
        else:
            self.function = compiled(callback(1, hessian).map(intervals))
        # A buffer spares each call the conversions between Python's arrays and CasADi's.
        self.values = numpy.zeros(self.function.nnz_out(0))
        self.buffer, self.call = self.function.buffer()
        for index in range(2):
            self.buffer.set_arg(index, memoryview(self.arrays[index]))
        self.buffer.set_res(0, memoryview(self.values))
        return {"prepare_seconds": time.perf_counter() - start}

    def answer(self, request: Message) -> Message:
        if request["do"] == "prepare":
            return self.prepare()
        if request["do"] == "run":
            start = time.perf_counter()
            for _ in range(request["repeats"]):
                self.call()
            return {"seconds": time.perf_counter() - start}
        blocks = self.arrays[2].reshape(self.opening["inputs"][0]["rows"], -1, 5)
        blocks[:] = 0
        triplets = zip(*self.function.sparsity_out(0).get_triplet(), self.values, strict=True)
        for row, column, value in triplets:
            blocks[column // 5, row % blocks.shape[1], column % 5] = value
        return {}


def serve() -> None:
    opening = json.loads(sys.stdin.readline())
    if not importlib.util.find_spec("casadi"):
        print(json.dumps({"missing": "python3 cannot import casadi"}), flush=True)
        return
    peer = Peer(opening)
    print("{}", flush=True)
    for line in sys.stdin:
        print(json.dumps(peer.answer(json.loads(line))), flush=True)


if __name__ == "__main__":
    serve()
