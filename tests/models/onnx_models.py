"""Writes the small ONNX models that the guests' tests use. Each computes something that a test can work out for itself.

cargo xtask python tests/fixtures/onnx-requirements.txt tests/models/onnx_models.py
"""

from pathlib import Path
from typing import Any

import numpy as np
import onnx

HERE = Path(__file__).parent / "onnx"


def model(graph: str, properties: dict[str, str] | None = None, **weights: Any) -> Any:
    parsed = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["": 18]> {graph}')
    parsed.graph.initializer.extend(onnx.numpy_helper.from_array(np.float32(w), name) for name, w in weights.items())
    onnx.helper.set_model_props(parsed, properties or {})
    return parsed


def affine() -> Any:
    return model("g (float[n, 3] x) => (float[n, 3] y) { twice = Mul(x, a) y = Add(twice, b) }", a=[2] * 3, b=[1] * 3)


def colors() -> Any:
    """The mean of each channel, for a picture of any size."""
    return model("g (float[n, c, h, w] x) => (float[n, c] y) { mean = GlobalAveragePool(x) y = Flatten(mean) }")


def yolo() -> Any:
    """As Ultralytics exports one. Its first candidate is a box in the middle, with a score for each colour."""
    boxes = np.zeros((1, 4, 21))
    boxes[0, :, 0] = [16, 16, 8, 8]
    graph = """g (float[1, 3, 32, 32] images) => (float[1, 7, 21] output0) {
        mean = GlobalAveragePool(images) last = Constant<value_ints = [3]>() column = Squeeze(mean, last)
        scores = Mul(column, first) output0 = Concat<axis = 1>(boxes, scores)
    }"""
    properties = {"stride": "32", "task": "detect", "names": "{0: 'red', 1: 'green', 2: \"robin's egg\"}"}
    return model(graph, properties, boxes=boxes, first=np.eye(21)[0])


def main() -> None:
    (HERE / "weights").mkdir(parents=True, exist_ok=True)
    total = "g (float[1, 2] x, float[1] before) => (float[1] y, float[1] after) {%s}"
    adding = "a = Constant<value_ints = [1]>() s = ReduceSum<keepdims = 0>(x, a) y = Add(s, before) after = Identity(y)"
    files = {
        "affine": affine(),
        "colors": colors(),
        "running_total": model(total % adding),
        "unsupported": model("g (float[2, 2] x) => (float y, float[2, 2] z) { y = Det(x) z = Neg(x) }"),
        "yolo": yolo(),
    }
    for name, contents in files.items():
        onnx.save(contents, HERE / f"{name}.onnx")
    apart = affine()
    (HERE / "weights/affine.data").unlink(missing_ok=True)
    onnx.save(apart, HERE / "apart.onnx", save_as_external_data=True, location="weights/affine.data", size_threshold=0)
    for name, location in (("outside", "../affine.tflite"), ("incomplete", "weights/lost.data")):
        for entry in (entry for weight in apart.graph.initializer for entry in weight.external_data):
            entry.value = location if entry.key == "location" else entry.value
        (HERE / f"{name}.onnx").write_bytes(apart.SerializeToString())


if __name__ == "__main__":
    main()
