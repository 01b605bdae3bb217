"""Finds the first layer of a .tflite model at which the engine and LiteRT disagree."""

import argparse
import bisect
import copy
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from numpy.typing import NDArray

Array = NDArray[Any]
KERNEL_SETS = [OpResolverType.BUILTIN, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES, OpResolverType.BUILTIN_REF]
OPERATORS = {code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()}
FLOAT_BOUND = 1e-4
SPREAD_MARGIN = 1.5


@dataclass
class Gap:
    """How far one tensor is from the nearest of LiteRT's answers."""

    tensor: int
    error: float
    allowed: float

    @property
    def is_fault(self) -> bool:
        return not self.error <= self.allowed


def pack(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def litert(model: bytes, feeds: list[Array]) -> list[list[Array]]:
    """The outputs of each kernel set that can run the model."""
    answers, refusal = [], ""
    for kernels in KERNEL_SETS:
        try:
            interpreter = Interpreter(model_content=model, num_threads=1, experimental_op_resolver_type=kernels)
            interpreter.allocate_tensors()
            for detail, value in zip(interpreter.get_input_details(), feeds, strict=True):
                interpreter.set_tensor(detail["index"], value)
            interpreter.invoke()
        except RuntimeError as error:
            refusal = refusal or str(error)
            continue
        outputs = [np.zeros(detail["shape"], detail["dtype"]) for detail in interpreter.get_output_details()]
        for output, detail in zip(outputs, interpreter.get_output_details(), strict=True):
            with suppress(ValueError):  # An empty tensor has no memory to read.
                output[...] = interpreter.get_tensor(detail["index"])
        answers.append(outputs)
    return answers or sys.exit(f"LiteRT cannot run the model: {refusal}")


def engine(runner: Path, model: bytes, feeds: list[Array], count: int) -> list[bytes]:
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        (folder / "model").write_bytes(model)
        for index, value in enumerate(feeds):
            value.tofile(folder / f"in{index}")
        if subprocess.run([runner, folder / "model", folder], check=False).returncode:
            sys.exit("The engine cannot run the model.")
        return [(folder / f"out{index}").read_bytes() for index in range(count)]


def distance(first: Array, second: Array) -> float:
    if first.size != second.size:
        return float("inf")
    a, b = (array.ravel().astype("complex128" if array.dtype.kind == "c" else float) for array in (first, second))
    differs = (a != b) & ~(np.isnan(a) & np.isnan(b))
    return float(np.abs(a[differs] - b[differs]).max(initial=0))


class Investigation:
    def __init__(self, runner: Path, path: Path, inputs: list[Path]) -> None:
        self.runner = runner
        self.model = schema.ModelT.InitFromPackedBuf(data := path.read_bytes(), 0)
        for buffer in self.model.buffers:
            if buffer.offset > 1:
                buffer.data, buffer.offset = np.frombuffer(data, "uint8", buffer.size, buffer.offset), 0
        self.model.signatureDefs = None
        self.graph = self.model.subgraphs[0]
        self.names = [(tensor.name or b"").decode() for tensor in self.graph.tensors]
        for index, tensor in enumerate(self.graph.tensors):
            tensor.name = f"tensor {index}"
        self.feeds = list(self._feeds(Interpreter(model_content=data).get_input_details(), inputs))
        self.producers = self._producers()

    @staticmethod
    def _feeds(details: list[dict[str, Any]], files: list[Path]) -> Iterator[Array]:
        if files and len(files) != len(details):
            sys.exit(f"Give one .npy file for each of the inputs {[detail['name'] for detail in details]}.")
        rng = np.random.default_rng(0)
        for index, detail in enumerate(details):
            shape, dtype = tuple(detail["shape"]), np.dtype(detail["dtype"])
            if files:
                value = np.load(files[index])
                if (value.shape, value.dtype) != (shape, dtype):
                    sys.exit(f"{files[index]} holds {value.dtype}{value.shape}, but the input is {dtype}{shape}.")
                yield value
            elif dtype.kind in "iu" and detail["quantization"][0]:
                yield rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
            else:  # Plain integers are often indices, and 0 and 1 are in range for any table.
                yield np.asarray(rng.random(shape) if dtype.kind in "fc" else rng.integers(0, 2, shape), dtype)

    def _producers(self) -> dict[int, int]:
        """The layer that computes each tensor, leaving out those that only unpack constants."""
        producers: dict[int, int] = {}
        for layer, operator in enumerate(self.graph.operators):
            varies = any(index in producers or index in self.graph.inputs for index in operator.inputs)
            if varies or self.operator(layer) not in ("DEQUANTIZE", "DENSIFY", "VAR_HANDLE"):
                producers.update(dict.fromkeys(map(int, operator.outputs), layer))
        return producers

    def operator(self, layer: int) -> str:
        code = self.model.operatorCodes[self.graph.operators[layer].opcodeIndex]
        return (
            str(code.customCode, "utf-8")
            if code.customCode
            else OPERATORS[max(code.builtinCode, code.deprecatedBuiltinCode)]
        )

    def _variant(self, **changes: Any) -> bytes:
        model, graph = copy.copy(self.model), copy.copy(self.graph)
        vars(graph).update(changes)
        model.subgraphs = [graph, *model.subgraphs[1:]]
        return pack(model)

    def _gaps(self, feeds: list[Array], outputs: list[int], **changes: Any) -> list[Gap]:
        model = self._variant(outputs=outputs, **changes)
        gaps, sets = [], litert(model, feeds)
        for index, ours, *answers in zip(outputs, engine(self.runner, model, feeds, len(outputs)), *sets, strict=True):
            first, quantization = answers[0], self.graph.tensors[index].quantization
            if first.dtype.kind in "fc":
                least = FLOAT_BOUND * float(np.abs(first[np.isfinite(first)]).max(initial=1))
            else:
                least = float(quantization is not None and quantization.scale is not None)
            spread = max(distance(a, b) for a in answers for b in answers)
            error = min(distance(np.frombuffer(ours, first.dtype), answer) for answer in answers)
            gaps.append(Gap(index, error, least + SPREAD_MARGIN * spread))
        return gaps

    def whole(self) -> list[Gap]:
        return self._gaps(self.feeds, list(map(int, self.graph.outputs)))

    def layers_alone(self) -> list[Gap]:
        """Cuts every wire and feeds it LiteRT's value, so that no layer inherits another's error."""
        wires = list(self.producers)
        values = litert(self._variant(outputs=wires), self.feeds)[0]
        tensors, stand_ins = list(self.graph.tensors), {}
        for index, value in zip(wires, values, strict=True):
            stand_ins[index] = len(tensors)
            tensors.append(copy.copy(tensors[index]))
            vars(tensors[-1]).update(name=f"given {index}", shape=list(value.shape), shapeSignature=None)
        operators = [copy.copy(operator) for operator in self.graph.operators]
        for operator in operators:
            operator.inputs = [stand_ins.get(index, index) for index in operator.inputs]
        inputs = [*self.graph.inputs, *stand_ins.values()]
        return self._gaps(self.feeds + values, wires, tensors=tensors, operators=operators, inputs=inputs)

    def first_in_company(self) -> Gap:
        """Bisects on where the model is cut off, which leaves the layers before the cut free to fuse."""

        def gap(wire: int) -> Gap:
            return self._gaps(self.feeds, [wire], operators=self.graph.operators[: self.producers[wire] + 1])[0]

        wires = list(self.producers)
        return gap(wires[bisect.bisect_left(wires, True, hi=len(wires) - 1, key=lambda wire: gap(wire).is_fault)])

    def describe(self, gap: Gap) -> str:
        layer = self.producers.get(gap.tensor)
        source = "input" if layer is None else f"layer {layer} {self.operator(layer)}"
        verdict = "WRONG" if gap.is_fault else "ok"
        return f"{verdict:5} {source}: off by {gap.error:.3g}, allowed {gap.allowed:.3g}, in {self.names[gap.tensor]!r}"


def main() -> int:
    parser = argparse.ArgumentParser(prog="cargo xtask diverge", description=__doc__)
    parser.add_argument("--runner", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--all", action="store_true", help="list every layer, not only the first that is wrong")
    parser.add_argument("model", type=Path)
    parser.add_argument("inputs", type=Path, nargs="*", help="one .npy file for each input (default: seeded noise)")
    arguments = parser.parse_args()
    case = Investigation(arguments.runner, arguments.model, arguments.inputs)

    outputs = case.whole()
    print("The model's outputs:", *map(case.describe, outputs), sep="\n  ")
    layers = case.layers_alone()
    faults = [gap for gap in layers if gap.is_fault]
    shown = layers if arguments.all else faults[:1]
    print(
        f"Each layer alone, on LiteRT's inputs: {len(faults)} of {len(layers)} wrong",
        *map(case.describe, shown),
        sep="\n  ",
    )
    outputs_differ = any(gap.is_fault for gap in outputs)
    if outputs_differ and not faults:
        print(
            "With the layers before it, fused or piling up their rounding:",
            case.describe(case.first_in_company()),
            sep="\n  ",
        )
    return int(outputs_differ or bool(faults))


if __name__ == "__main__":
    sys.exit(main())
