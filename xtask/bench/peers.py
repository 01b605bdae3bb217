"""A peer's side of the race: `peers.py PEER SECONDS THREADS MODEL INPUTS.npz`. It talks as the bench guest does."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]
Run = Callable[[], object]
Open = Callable[[str, int, Arrays], tuple[Run, Callable[[], Arrays]]]
"""From a model, a number of threads and the inputs, to a call that runs it and one that gives its outputs."""


def litert() -> Open:
    from ai_edge_litert.interpreter import Interpreter

    def open_model(model: str, threads: int, inputs: Arrays) -> tuple[Run, Callable[[], Arrays]]:
        interpreter = Interpreter(model, num_threads=threads)
        interpreter.allocate_tensors()
        for detail, values in zip(interpreter.get_input_details(), inputs, strict=True):
            interpreter.set_tensor(detail["index"], values)
        return interpreter.invoke, lambda: [
            interpreter.get_tensor(d["index"]) for d in interpreter.get_output_details()
        ]

    return open_model


def onnx_runtime() -> Open:
    import onnxruntime

    def open_model(model: str, threads: int, inputs: Arrays) -> tuple[Run, Callable[[], Arrays]]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        feeds = {input.name: values for input, values in zip(session.get_inputs(), inputs, strict=True)}
        return lambda: session.run(None, feeds), lambda: session.run(None, feeds)

    return open_model


def openvino() -> Open:
    # Without this package OpenVINO reports no usage statistics.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def open_model(model: str, threads: int, inputs: Arrays) -> tuple[Run, Callable[[], Arrays]]:
        # Left to itself, it would compute in bfloat16 where the CPU can.
        options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": threads, "NUM_STREAMS": 1}
        request = openvino.Core().compile_model(model, "CPU", options).create_infer_request()
        return (
            lambda: request.infer(inputs, share_inputs=True, share_outputs=True),
            lambda: [tensor.data for tensor in request.output_tensors],
        )

    return open_model


PEERS = {"LiteRT": litert, "ONNX Runtime": onnx_runtime, "OpenVINO": openvino}


def main() -> None:
    peer, seconds, threads, model, file = sys.argv[1:]
    open_model, inputs = PEERS[peer](), list(np.load(file).values())
    input("ready\n")

    start = time.perf_counter()
    run, outputs = open_model(model, int(threads), inputs)
    run()
    cold = time.perf_counter() - start
    np.savez(f"{model}.{peer}.npz", *outputs())
    times: list[float] = []
    while len(times) < 5 or (len(times) < 200 and time.perf_counter() - start < cold + float(seconds)):
        before = time.perf_counter()
        run()
        times.append(time.perf_counter() - before)
    input(f"{statistics.median(times)} {cold}\n")


if __name__ == "__main__":
    main()
