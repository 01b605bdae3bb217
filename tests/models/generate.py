"""Writes the small models and the picture that the guests' tests use.

    cargo xtask python tests/fixtures/requirements.txt tests/models/generate.py

Each model computes something that a test can work out for itself. Only `ledger.txt` records answers.
"""

import io
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import tensorflow as tf
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from flatbuffers import flexbuffers
from tensorflow.compiler.tf2xla.python.xla import dynamic_update_slice

HERE = Path(__file__).parent
v1 = tf.compat.v1

Tensors = list[Any]
Network = Callable[[], tuple[Tensors, Tensors]]

TYPES = ["float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "bool"]


def affine() -> tuple[Tensors, Tensors]:
    """y = max(2x, 0) + 1 for a batch of three values each, by way of the tensor `positive`."""
    x = v1.placeholder(tf.float32, [None, 3], "x")
    positive = tf.nn.relu(2.0 * x, "positive")
    return [x], [tf.add(positive, 1.0, "y")]


def graph() -> tuple[Tensors, Tensors]:
    """Separate parts of one graph, so that a run must pick out the one that it fetches."""
    affine()
    for name in TYPES:
        tf.identity(v1.placeholder(name, None, f"{name}_in"), f"{name}_out")
    tf.split(v1.placeholder(tf.int32, [4], "whole"), 2, name="halves")
    turns = v1.placeholder(tf.int64, [], "turns")
    (count,) = tf.while_loop(lambda turn: turn < turns, lambda turn: (turn + 1,), (tf.constant(0, tf.int64),))
    tf.identity(count, "count")
    tf.fill(v1.placeholder(tf.int32, [None], "size"), 1.0, "ones")
    tf.io.read_file("any", "file")
    return [], []


def colors() -> tuple[Tensors, Tensors]:
    """Classifies a picture as red, green or blue, by the mean of each channel."""
    picture = v1.placeholder(tf.float32, [1, 8, 8, 3], "picture")
    return [picture], [tf.reduce_mean(picture, [1, 2], name="scores")]


def levels() -> tuple[Tensors, Tensors]:
    """Classifies 400 samples by their highest value, their mean and their lowest value."""
    sound = v1.placeholder(tf.float32, [1, 400], "sound")
    return [sound], [tf.stack([f(sound, 1) for f in (tf.reduce_max, tf.reduce_mean, tf.reduce_min)], 1, "scores")]


def segmenter() -> tuple[Tensors, Tensors]:
    """Scores each pixel as red, green or blue."""
    picture = v1.placeholder(tf.float32, [1, 4, 8, 3], "picture")
    return [picture], [tf.multiply(picture, 0.5, "scores")]


def any_size() -> tuple[Tensors, Tensors]:
    """Halves a picture of any height and width."""
    picture = v1.placeholder(tf.float32, [1, None, None, 3], "picture")
    return [picture], [tf.multiply(picture, 0.5, "halved")]


def detector(order: list[str], input_name: str = "picture") -> Network:
    """Finds the same four boxes in any picture. The last lies beyond the count, and the first beyond the edge."""
    outputs = {
        "detection_boxes": [[[-0.25, 0.5, 0.5, 1.5], [0.25, 0.125, 0.75, 0.5], [0, 0, 0.5, 0.5], [0, 0, 1, 1]]],
        "detection_classes": [[2, 0, 1, 1]],
        "detection_scores": [[0.75, 0.875, 0.25, 1]],
        "num_detections": [3],
    }

    def network() -> tuple[Tensors, Tensors]:
        picture = v1.placeholder(tf.uint8, [1, 8, 8, 3], input_name)
        zero = tf.minimum(tf.reduce_min(tf.cast(picture, tf.float32)), 0.0)
        names = order or list(outputs)
        values = [tf.constant(outputs[name], tf.float32) for name in names]
        return [picture], [tf.add(zero, value, f"out{k}" if order else names[k]) for k, value in enumerate(values)]

    return network


def ssd() -> bytes:
    """TFLite's own post-processing, which finds the second and then the third of three classes in any picture."""
    scores, anchors = [[[0, 0, 0.875, 0], [0, 0, 0, 0.75]]], [[0.25] * 4, [0.75, 0.75, 0.25, 0.25]]
    constants = [np.zeros((1, 2, 4)), np.array(scores), np.array(anchors)]
    buffers = [schema.BufferT(list(np.array(values, np.float32).tobytes())) for values in constants]
    tensors = [schema.TensorT([1, 8, 8, 3], schema.TensorType.UINT8, name="picture")]
    tensors += [schema.TensorT(list(np.shape(c)), buffer=k, name=f"in{k}") for k, c in enumerate(constants, 1)]
    tensors += [schema.TensorT(shape, name=f"out{k}") for k, shape in enumerate([[1, 2, 4], [1, 2], [1, 2], [1]])]
    options = {"max_detections": 2, "max_classes_per_detection": 1, "num_classes": 3}
    thresholds = {"nms_score_threshold": 0.1, "nms_iou_threshold": 0.5}
    custom = flexbuffers.Dumps(options | thresholds | {f"{axis}_scale": 1.0 for axis in "yxhw"})
    operator = schema.OperatorT(inputs=[1, 2, 3], outputs=[4, 5, 6, 7], customOptions=list(custom))
    kind = schema.BuiltinOperator.CUSTOM
    model = schema.ModelT(
        version=3,
        operatorCodes=[schema.OperatorCodeT(kind, "TFLite_Detection_PostProcess", 1, kind)],
        subgraphs=[schema.SubGraphT(tensors, [0], operator.outputs, [operator])],
        buffers=[schema.BufferT(), *buffers],
        metadata=[],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def flat() -> tuple[Tensors, Tensors]:
    """The largest of 40 values, which could be samples of sound or its features."""
    x = v1.placeholder(tf.float32, [1, 40], "x")
    return [x], [tf.reduce_max(x, 1, name="y")]


def mtcnn_interface() -> tuple[Tensors, Tensors]:
    """MTCNN's inputs and outputs. Its one face is the picture's top left quarter, scored by the first channel."""
    picture = v1.placeholder(tf.float32, [None, None, 3], "input")
    for name, shape in {"min_size": [], "thresholds": [3], "factor": []}.items():
        v1.placeholder(tf.float32, shape, name)
    half = tf.cast(tf.shape(picture)[:2], tf.float32) / 2
    tf.reshape(tf.concat([[0.0, 0.0], half], 0), [1, 4], "box")
    tf.reshape(tf.reduce_mean(picture[:, :, 0]) / 255, [1], "prob")
    tf.reshape(tf.tile(half[:, None] / 2, [1, 5]), [1, 10], "landmarks")
    return [], []


def picture_files() -> tuple[Tensors, Tensors]:
    """The shapes of pictures that come as strings: one alone, and a batch."""

    def measure(file: Any) -> Any:
        return tf.shape(tf.io.decode_jpeg(file))

    tf.identity(measure(v1.placeholder(tf.string, [], "file")), "size")
    tf.identity(tf.map_fn(measure, v1.placeholder(tf.string, [None], "files"), fn_output_signature=tf.int32), "sizes")
    return [], []


def unsupported() -> tuple[Tensors, Tensors]:
    """Converts to a custom operator, which no host has."""
    x = v1.placeholder(tf.float32, [2, 2], "x")
    return [x], [tf.linalg.det(x, "y")]


def frozen(network: Network) -> bytes:
    with tf.Graph().as_default() as built:
        network()
    return bytes(built.as_graph_def().SerializeToString(deterministic=True))


def lite(network: Network, **settings: object) -> bytes:
    with tf.Graph().as_default(), v1.Session() as session:
        converter = v1.lite.TFLiteConverter.from_session(session, *network())
        for name, value in settings.items():
            setattr(converter, name, value)
        return bytes(converter.convert())


def quantized(network: Network) -> bytes:
    def extremes() -> Iterator[list[Any]]:
        yield from ([np.full((1, 8, 8, 3), level, np.float32)] for level in (0, 1))

    return lite(
        network,
        optimizations=[tf.lite.Optimize.DEFAULT],
        representative_dataset=extremes,
        inference_input_type=tf.uint8,
        inference_output_type=tf.uint8,
    )


def with_labels(model: bytes, labels: list[str], rate: int = 0) -> bytes:
    """Packs labels for the first output as TFLite's metadata does: a flatbuffer in the model, and a zip after it.

    With a rate, it also says that the first input is one channel of sound.
    """
    builder = flatbuffers.Builder()

    def table(children: dict[int, int], byte: tuple[int, int] | None = None) -> int:
        builder.StartObject(8)
        for slot, child in children.items():
            builder.PrependUOffsetTRelativeSlot(slot, child, 0)
        if byte:
            builder.PrependInt8Slot(*byte, 0)
        return int(builder.EndObject())

    def only(child: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(child)
        return int(builder.EndVector())

    name, type_is_axis_labels, associated_files, output_tensors, subgraphs = 0, (2, 2), 6, 3, 3
    file = table({name: builder.CreateString("labels.txt")}, type_is_axis_labels)
    subgraph = {output_tensors: only(table({associated_files: only(file)}))}
    if rate:
        sample_rate, channels, type_is_audio, properties, content, input_tensors = 0, 1, (0, 4), 1, 3, 2
        builder.StartObject(2)
        builder.PrependUint32Slot(sample_rate, rate, 0)
        builder.PrependUint32Slot(channels, 1, 0)
        subgraph[input_tensors] = only(table({content: table({properties: builder.EndObject()}, type_is_audio)}))
    builder.Finish(table({subgraphs: only(table(subgraph))}), b"M001")

    parsed = schema.ModelT.InitFromPackedBuf(model, 0)
    buffer, entry = schema.BufferT(), schema.MetadataT()
    buffer.data, entry.name, entry.buffer = list(builder.Output()), "TFLITE_METADATA", len(parsed.buffers)
    parsed.buffers.append(buffer)
    parsed.metadata.append(entry)
    builder = flatbuffers.Builder()
    builder.Finish(parsed.Pack(builder), b"TFL3")
    packed = io.BytesIO(bytes(builder.Output()))
    with zipfile.ZipFile(packed, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "\n".join(labels))
    return packed.getvalue()


def running_total() -> bytes:
    """Keeps the sum of all its inputs from run to run."""
    module = tf.Module()
    module.total = tf.Variable([0.0])
    module.add = tf.function(lambda x: {"total": module.total.assign_add(x)})
    function = module.add.get_concrete_function(tf.TensorSpec([1], name="x"))
    return bytes(tf.lite.TFLiteConverter.from_concrete_functions([function], module).convert())


def decoder() -> bytes:
    """`prefill` takes two rows and `decode` one. Both add up each row, 1 to 64 times over, into a cache at `position`.

    They give the new cache, and its row `pick`.
    """
    module, weights = tf.Module(), np.tile(np.arange(1, 65, dtype=np.float32), (64, 1))

    def step(x: Any, cache: Any, position: Any, pick: Any) -> dict[str, Any]:
        new = dynamic_update_slice(cache, x @ weights, position)
        return {"new_cache": new, "row": tf.gather(new, pick)}

    def signature(rows: int) -> Any:
        floats = [tf.TensorSpec([rows, 64], name="x"), tf.TensorSpec([8, 64], name="cache")]
        integers = [tf.TensorSpec([2], tf.int32, name="position"), tf.TensorSpec([1], tf.int32, name="pick")]
        return tf.function(step).get_concrete_function(*floats, *integers)

    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, {"prefill": signature(2), "decode": signature(1)})
        return bytes(tf.lite.TFLiteConverter.from_saved_model(folder).convert())


def save(module: Any, folder: Path, signatures: Any) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    tf.saved_model.save(module, folder, signatures)
    (folder / "fingerprint.pb").unlink()
    (folder / "assets").rmdir()


def save_scaler(folder: Path) -> None:
    """scaled = values * [1, 2, 3], with the weights in a checkpoint."""
    module = tf.Module()
    module.weights = tf.Variable([1.0, 2.0, 3.0])
    scale = tf.function(lambda values: {"scaled": values * module.weights})
    save(module, folder, scale.get_concrete_function(tf.TensorSpec([None, 3], name="values")))


def save_ledger(folder: Path) -> None:
    """Two signatures on one variable: `add` raises the total, and `serving_default` multiplies by it.

    Both call their input `x`, and give it different shapes. The converter makes `add` the first subgraph.
    """
    module = tf.Module()
    module.total = tf.Variable([10.0])
    add = tf.function(lambda x: {"total": module.total.assign_add(x)})
    scale = tf.function(lambda x: {"scaled": x * module.total})
    signatures = {
        "add": add.get_concrete_function(tf.TensorSpec([1], name="x")),
        "serving_default": scale.get_concrete_function(tf.TensorSpec([3], name="x")),
    }
    save(module, folder, signatures)
    folder.with_suffix(".tflite").write_bytes(tf.lite.TFLiteConverter.from_saved_model(str(folder)).convert())


def record_ledger(folder: Path) -> None:
    """Writes a line for each of a series of calls: signature, input, output alias, and LiteRT's answer."""
    interpreter = Interpreter(str(folder.with_suffix(".tflite")), num_threads=1)
    assert interpreter.get_input_details()[0]["name"] == "add_x:0"
    loaded, lines = tf.saved_model.load(folder), []
    scale = ("serving_default", [1.0, 2.0, -0.5])
    for key, values in [scale, ("add", [2.5]), scale, ("add", [-20.0]), ("add", [1.0]), scale]:
        x = np.array(values, np.float32)
        ((alias, answer),) = interpreter.get_signature_runner(key)(x=x).items()
        np.testing.assert_array_equal(loaded.signatures[key](x=x)[alias], answer)
        lines.append(f"{key} {','.join(map(str, x))} {alias} {','.join(map(str, answer))}\n")
    folder.with_suffix(".txt").write_text("".join(lines))


def half_supported() -> bytes:
    """`serving_default` negates a matrix, and `determinant` needs a custom operator."""
    module, spec = tf.Module(), tf.TensorSpec([2, 2], name="x")
    functions = {"determinant": lambda x: {"y": tf.linalg.det(x)}, "serving_default": lambda x: {"y": -x}}
    with tempfile.TemporaryDirectory() as folder:
        signatures = {key: tf.function(function).get_concrete_function(spec) for key, function in functions.items()}
        tf.saved_model.save(module, folder, signatures)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder)
        converter.allow_custom_ops = True
        return bytes(converter.convert())


def flag() -> bytes:
    """64 by 32 pixels: five eighths green, then two blue and one red."""
    columns = np.repeat(np.eye(3, dtype=np.uint8)[[1, 2, 0]] * 255, [40, 16, 8], axis=0)
    return bytes(tf.io.encode_png(np.tile(columns, (32, 1, 1))).numpy())


def main() -> None:
    boxes, classes, scores, count = "detection_boxes", "detection_classes", "detection_scores", "num_detections"
    files = {
        "affine.tflite": lite(affine),
        "any_size.tflite": lite(any_size),
        "colors.tflite": with_labels(quantized(colors), ["red", "green", "blue"]),
        "detector.pb": frozen(detector([])),
        "detector_api.pb": frozen(detector([], "image_tensor")),
        "detector_tf1.tflite": lite(detector([boxes, classes, scores, count])),
        "detector_tf2.tflite": lite(detector([scores, boxes, count, classes])),
        "files.pb": frozen(picture_files),
        "flag.png": flag(),
        "flat.pb": frozen(flat),
        "graph.pb": frozen(graph),
        "decoder.tflite": decoder(),
        "half_supported.tflite": half_supported(),
        "levels.tflite": with_labels(lite(levels), ["highest", "mean", "lowest"], rate=8000),
        "mtcnn_interface.pb": frozen(mtcnn_interface),
        "running_total.tflite": running_total(),
        "segmenter.tflite": lite(segmenter),
        "ssd.tflite": ssd(),
        "ssd_labelled.tflite": with_labels(ssd(), ["cat", "dog", "owl"]),
        "unsupported.tflite": lite(unsupported, allow_custom_ops=True),
    }
    for name, contents in files.items():
        (HERE / name).write_bytes(contents)
    save_scaler(HERE / "scaler")
    save_ledger(HERE / "ledger")
    record_ledger(HERE / "ledger")


if __name__ == "__main__":
    main()
