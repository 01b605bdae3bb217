"""LiteRT's side of the race: `litert_side.py SECONDS THREADS MODEL INPUT_FILE...`. It talks as the bench guest does."""

import statistics
import sys
import time
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter


def main() -> None:
    seconds, threads, model, *files = sys.argv[1:]
    inputs = [Path(file).read_bytes() for file in files]
    input("ready\n")

    start = time.perf_counter()
    interpreter = Interpreter(model, num_threads=int(threads))
    interpreter.allocate_tensors()
    for detail, data in zip(interpreter.get_input_details(), inputs, strict=True):
        interpreter.set_tensor(detail["index"], np.frombuffer(data, detail["dtype"]).reshape(detail["shape"]))
    interpreter.invoke()
    cold = time.perf_counter() - start
    times: list[float] = []
    while len(times) < 5 or (len(times) < 200 and time.perf_counter() - start < cold + float(seconds)):
        before = time.perf_counter()
        interpreter.invoke()
        times.append(time.perf_counter() - before)
    input(f"{statistics.median(times)} {cold}\n")


if __name__ == "__main__":
    main()
