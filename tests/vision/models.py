"""Writes the small detectors and gesture models in recorded/, and what each detector must find.

    cargo xtask python tests/vision/requirements.txt tests/vision/models.py

A detector's outputs are seeded numbers plus a share of its input's mean, so a wrong range or padding shows in them.
The expected objects are NumPy's decoding of that, or for the model with MediaPipe's metadata, MediaPipe's. They are for
a 640x320 photo of one colour, and each is a line: class, score, box, keypoints, and the mask's area, size and cells.
"""

import io
import json
import zipfile
from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
from bundles import RECORDED
from mediapipe.tasks.metadata import schema_py_generated as schema
from mediapipe.tasks.python import BaseOptions, vision
from mediapipe.tasks.python.metadata.metadata_writers import metadata_info, metadata_writer, object_detector
from reference import image

COLOR, WIDTH, HEIGHT = (200, 100, 30), 640, 320
SIDE = 32
THRESHOLD = 0.5
SHARE = 0.05
NAMES = ["cat", "dog", "owl"]
FLOAT, INT32, INT8 = schema.TensorType.FLOAT32, schema.TensorType.INT32, schema.TensorType.INT8
OPERATORS = schema.BuiltinOperator

rng = np.random.default_rng(7)


class Graph:
    def __init__(self) -> None:
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []

    def tensor(self, shape: Any, dtype: int = FLOAT) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.shape, tensor.type = f"t{len(self.graph.tensors)}", list(shape), dtype
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: Any, dtype: int = FLOAT) -> int:
        values = np.asarray(values, np.float32 if dtype == FLOAT else np.int32)
        index, buffer = self.tensor(values.shape, dtype), schema.BufferT()
        buffer.data, self.graph.tensors[index].buffer = list(values.tobytes()), len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def apply(self, builtin: int, inputs: list[int], shape: Any, options: str = "", dtype: int = FLOAT) -> int:
        code, operator, output = schema.OperatorCodeT(), schema.OperatorT(), self.tensor(shape, dtype)
        code.builtinCode = code.deprecatedBuiltinCode = builtin
        operator.opcodeIndex, operator.inputs, operator.outputs = len(self.model.operatorCodes), inputs, [output]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def dense(self, source: int, weights: Any) -> int:
        inputs = [source, self.constant(weights), -1]
        return self.apply(OPERATORS.FULLY_CONNECTED, inputs, [1, len(weights)], "FullyConnectedOptions")

    def finish(self, inputs: list[int], outputs: list[int]) -> bytes:
        self.graph.inputs, self.graph.outputs = inputs, outputs
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        return bytes(builder.Output())


def detector(outputs: list[Any], is_int8: bool = False, is_planar: bool = False) -> bytes:
    graph = Graph()
    photo = graph.tensor([1, 3, SIDE, SIDE] if is_planar else [1, SIDE, SIDE, 3])
    mean = graph.apply(OPERATORS.MEAN, [photo, graph.constant([1, 2, 3], INT32)], [1], "ReducerOptions")
    share = graph.apply(OPERATORS.MUL, [mean, graph.constant([SHARE])], [1], "MulOptions")
    results = [graph.apply(OPERATORS.ADD, [graph.constant(one), share], one.shape, "AddOptions") for one in outputs]
    if is_int8:
        results = [graph.apply(OPERATORS.QUANTIZE, results, outputs[0].shape, dtype=INT8)]
        quantization = graph.graph.tensors[results[0]].quantization = schema.QuantizationParametersT()
        quantization.scale, quantization.zeroPoint = [1 / 255], [-128]
    return graph.finish([photo], results)


def with_file(model: bytes, name: str, text: str) -> bytes:
    file = io.BytesIO(model)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)
    return file.getvalue()


def exported(model: bytes, task: str, **settings: Any) -> bytes:
    return with_file(
        model, "metadata.json", json.dumps({"stride": 32, "task": task, "names": dict(enumerate(NAMES))} | settings)
    )


def sigmoid(logits: Any) -> Any:
    return 1 / (1 + np.exp(-logits))


def corners(centred: Any) -> Any:
    return np.hstack([centred[:, :2] - centred[:, 2:4] / 2, centred[:, :2] + centred[:, 2:4] / 2])


def suppress(boxes: Any, scores: Any, overlap: float, is_per_class: bool) -> list[int]:
    best, classes, areas = scores.max(1), scores.argmax(1), (boxes[:, 2:] - boxes[:, :2]).prod(1)
    left, kept = [row for row in np.argsort(-best, kind="stable") if best[row] >= THRESHOLD], []
    passed = len(left)
    while left:
        kept.append(row := left.pop(0))
        sides = np.minimum(boxes[:, 2:], boxes[row, 2:]) - np.maximum(boxes[:, :2], boxes[row, :2])
        shared = sides.clip(0).prod(1)
        is_same = (shared / (areas + areas[row] - shared) > overlap) & ((classes == classes[row]) | (not is_per_class))
        left = [other for other in left if not is_same[other]]
    assert 2 < len(kept) and (len(kept) < passed or overlap == 1), "the case must leave something to suppress"
    return kept


@dataclass
class Frame:
    """Where the model's input lies in the photo."""

    origin: tuple[float, float]
    size: tuple[float, float]

    def points(self, points: Any) -> Any:
        return np.reshape(points, (-1, 2)) * self.size + self.origin

    def box(self, box: Any) -> list[float]:
        start, end = self.points(box).clip(0, [WIDTH, HEIGHT])
        return [*start, *(end - start)]


LETTERBOX, STRETCH = Frame((0, -160), (640, 640)), Frame((0, 0), (WIDTH, HEIGHT))
# Half of the input is the photo, and half is grey.
LETTERBOX_SHIFT = SHARE * (np.mean(COLOR) + 114) / 2 / 255


def write(name: str, model: bytes, objects: list[list[float]]) -> None:
    (RECORDED / f"{name}.tflite").write_bytes(model)
    lines = [" ".join(f"{value:.6g}" for value in values) + "\n" for values in objects]
    (RECORDED / f"{name}.txt").write_text("".join(lines))


def candidates(count: int, extra: int = 0) -> Any:
    """Boxes that crowd the middle of a letterbox, their scores, and more values."""
    parts = [(0.35, 0.6, 2), (0.2, 0.4, 2), (0, 0.9, len(NAMES)), (0, 0.9, extra)]
    return np.hstack([rng.uniform(low, high, (count, columns)) for low, high, columns in parts])


def yolo_objects(rows: Any, scores: Any, overlap: float = 0.45, boxes: Any = None) -> dict[int, list[float]]:
    boxes = corners(rows) if boxes is None else boxes
    kept = suppress(boxes, scores, overlap, True)
    return {row: [scores[row].argmax(), scores[row].max(), *LETTERBOX.box(boxes[row])] for row in kept}


def yolos() -> None:
    cells, shift = sum((SIDE // stride) ** 2 for stride in (8, 16, 32)), LETTERBOX_SHIFT

    rows = candidates(cells)
    seen = np.round((rows + shift) * 255) / 255
    objects = yolo_objects(seen, seen[:, 4:])
    write("yolo_int8", exported(detector([rows.T[None]], is_int8=True), "detect"), list(objects.values()))

    # Before mid-2023 the boxes were in pixels, and there was no metadata.
    rows = candidates(cells) * [SIDE, SIDE, SIDE, SIDE, 1, 1, 1]
    objects = yolo_objects((rows + shift) / SIDE, rows[:, 4:] + shift)
    write("yolo_bare", detector([rows.T[None]]), list(objects.values()))

    # YOLOv5 has an objectness before the classes, and packs a Python literal.
    rows = candidates(3 * cells, 1)
    seen = rows + shift
    model = with_file(detector([rows[None]]), "meta.txt", str({"stride": 32, "names": dict(enumerate(NAMES))}))
    write("yolo5", model, list(yolo_objects(seen, seen[:, 4:5] * seen[:, 5:]).values()))

    # Three keypoints of two values could be two of three. Here they are in pixels, though the boxes are not.
    rows = candidates(cells, 6) * ([1] * 7 + [SIDE] * 6)
    seen = rows + shift
    objects = yolo_objects(seen, seen[:, 4:7])
    for row, values in objects.items():
        values += [value for point in LETTERBOX.points(seen[row, 7:] / SIDE) for value in (*point, 1)]
    write("yolo_pose", exported(detector([rows.T[None]]), "pose", kpt_shape=[3, 2]), list(objects.values()))

    # An export with `nms=True` gives corners, a score and a class, and fills up with zeros.
    rows = np.vstack([candidates(6, 5), np.zeros((4, 12))])
    rows[:, :4], rows[:, 4], rows[:, 5] = corners(rows), 0.4 + rows[:, 4] / 2, rng.integers(0, 3, 10)
    rows[6:] = -shift
    seen = rows + shift
    objects = yolo_objects(seen, np.eye(3)[seen[:, 5].round().astype(int)] * seen[:, 4:5], 1, seen[:, :4])
    for row, values in objects.items():
        values += [
            value for x, y, sight in seen[row, 6:].reshape(2, 3) for value in (*LETTERBOX.points([x, y])[0], sight)
        ]
    write("yolo_suppressed", exported(detector([rows[None]]), "pose", kpt_shape=[2, 3]), list(objects.values()))

    rows, prototypes = candidates(cells, 4), rng.normal(0, 2, (8, 8, 4))
    seen = rows + shift
    objects = yolo_objects(seen, seen[:, 4:7])
    for row, values in objects.items():
        box = corners(seen)[row] * 8
        (left, top), (right, bottom) = np.floor(box[:2]).astype(int), np.ceil(box[2:]).astype(int)
        mask = sigmoid((prototypes + shift) @ seen[row, 7:])[top:bottom, left:right]
        start, end = LETTERBOX.points(np.array([left, top, right, bottom]) / 8)
        values += [*start, *(end - start), right - left, bottom - top, *mask.flat]
    write("yolo_masks", exported(detector([prototypes[None], rows.T[None]]), "segment"), list(objects.values()))
    planar = detector([rows.T[None], prototypes.transpose(2, 0, 1)[None]], is_planar=True)
    write("yolo_masks_planar", exported(planar, "segment"), list(objects.values()))

    (RECORDED / "yolo_turned.tflite").write_bytes(exported(detector([candidates(cells, 1).T[None]]), "obb"))

    foreign = with_file(detector([rows.T[None]]), "metadata.json", json.dumps({"task": "boxes", "author": "?"}))
    (RECORDED / "foreign_settings.tflite").write_bytes(foreign)


def ssd() -> None:
    """The Object Detection API's default anchors, with no post-processing and no metadata."""
    scales, anchors = [*np.linspace(0.2, 0.95, 6), 1], []
    for layer, cells in enumerate([2, 1, 1, 1, 1, 1]):
        own, between = scales[layer], np.sqrt(scales[layer] * scales[layer + 1])
        shapes = [(own, ratio) for ratio in (1, 2, 0.5, 3, 0.3333)] + [(between, 1)]
        for row, column in np.ndindex(cells, cells):
            for scale, ratio in shapes if layer else [(0.1, 1), (own, 2), (own, 0.5)]:
                anchors.append([(column + 0.5) / cells, (row + 0.5) / cells, scale * ratio**0.5, scale / ratio**0.5])
    table = np.array(anchors)
    offsets, logits = rng.normal(0, 1, (len(table), 4)), rng.normal(-1, 2, (len(table), 5))
    shift = SHARE * (np.mean(COLOR) / 127.5 - 1)
    y, x, height, width = (offsets + shift).T / [[10], [10], [5], [5]]
    centres = table[:, :2] + np.column_stack([x, y]) * table[:, 2:]
    boxes = corners(np.hstack([centres, np.exp(np.column_stack([width, height])) * table[:, 2:]]))
    scores = sigmoid(logits[:, 1:] + shift)
    kept = suppress(boxes, scores, 0.6, False)
    objects = [[scores[row].argmax(), scores[row].max(), *STRETCH.box(boxes[row])] for row in kept]
    write("ssd_raw", detector([logits[None], offsets[None, :, None]]), objects)
    (RECORDED / "ssd_ambiguous.tflite").write_bytes(detector([logits[None, :, :4], offsets[None]]))


def described() -> None:
    """With four classes, only the metadata tells the boxes from the scores."""
    count, names = 30, [*NAMES, "yak"]
    anchors = [object_detector.FixedAnchor(*anchor[:4]) for anchor in candidates(count)]
    writer = object_detector.MetadataWriter.create_for_models_without_nms(
        bytearray(detector([rng.normal(-1, 2, (1, count, 4)), rng.normal(0, 0.4, (1, count, 4))])),
        [100],
        [5],
        metadata_writer.Labels().add(names),
        object_detector.SsdAnchorsOptions(object_detector.FixedAnchorsSchema(anchors)),
        object_detector.TensorsDecodingOptions(4, count, 4, 0, 0, 2, 1, 2, 3, 4, True, True),
        metadata_info.RawDetectionOutputTensorsOrder.SCORE_LOCATION,
    )
    model = bytes(writer.populate()[0])
    options = vision.ObjectDetectorOptions(BaseOptions(model_asset_buffer=model), score_threshold=THRESHOLD)
    found = vision.ObjectDetector.create_from_options(options).detect(image(np.full((HEIGHT, WIDTH, 3), COLOR, "u1")))
    objects = []
    for one in found.detections:
        box, best = one.bounding_box, one.categories[0]
        edges = [box.origin_x, box.origin_y, box.origin_x + box.width, box.origin_y + box.height]
        objects.append([names.index(best.category_name), best.score, *Frame((0, 0), (1, 1)).box(edges)])
    write("described", model, objects)


def gestures() -> None:
    """Seeded models with the inputs and outputs of MediaPipe's. The custom classifier never sees a gesture."""
    graph = Graph()
    inputs = [graph.tensor(shape) for shape in ([1, 21, 3], [1, 1], [1, 21, 3])]
    parts = [
        graph.dense(source, rng.normal(0, 0.3, (8, size))) for source, size in zip(inputs, (63, 1, 63), strict=True)
    ]
    embedding = graph.apply(OPERATORS.ADD, parts[:2], [1, 8], "AddOptions")
    embedding = graph.apply(OPERATORS.ADD, [embedding, parts[2]], [1, 8], "AddOptions")
    (RECORDED / "gesture_embedder.tflite").write_bytes(graph.finish(inputs, [embedding]))

    for kind, labels, bias in [("canned", ["None", "Fist", "Palm", "Point"], -9), ("custom", ["None", "Wave"], 9)]:
        graph = Graph()
        source, shape = graph.tensor([1, 8]), [1, len(labels)]
        logits = graph.dense(source, rng.normal(0, 0.3, (len(labels), 8)))
        logits = graph.apply(
            OPERATORS.ADD, [logits, graph.constant(bias * np.eye(1, len(labels)))], shape, "AddOptions"
        )
        model = graph.finish([source], [graph.apply(OPERATORS.LOGISTIC, [logits], shape)])
        writer = metadata_writer.MetadataWriter.create(bytearray(model)).add_general_info(kind).add_feature_input("x")
        writer.add_classification_output(metadata_writer.Labels().add(labels))
        (RECORDED / f"{kind}_gesture_classifier.tflite").write_bytes(writer.populate()[0])


if __name__ == "__main__":
    yolos()
    ssd()
    described()
    gestures()
