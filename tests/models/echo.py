"""Writes echo.tflite, whose outputs are its inputs, to show what an image becomes for each kind of input.

cargo xtask python tests/fixtures/requirements.txt tests/models/echo.py
"""

import io
import zipfile
from dataclasses import dataclass
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

Normalization = tuple[list[float], list[float]]

IMAGENET: Normalization = ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375])
FLOAT, INT8, UINT8 = schema.TensorType.FLOAT32, schema.TensorType.INT8, schema.TensorType.UINT8
LABELS = {"ids.txt": ("", "/m/01\n/m/02"), "de.txt": ("de", "Katze\nHund"), "en.txt": ("en", "cat\ndog")}


@dataclass
class Input:
    name: str
    type: int
    shape: tuple[int, ...] = (1, 1, 2, 3)
    quantization: tuple[float, int] | None = None
    normalization: Normalization | None = None


INPUTS = [
    Input("described", FLOAT, normalization=([127.5], [127.5])),
    Input("undescribed", FLOAT),
    Input("planar", FLOAT, (1, 3, 1, 2), normalization=([0, 10, 20], [1, 2, 4])),
    Input("gray", UINT8, (1, 1, 2, 1)),
    Input("unit_int8", INT8, quantization=(1 / 255, -128)),
    Input("described_int8", INT8, quantization=(0.02, -14), normalization=IMAGENET),
    Input("undescribed_int8", INT8, quantization=(0.02, -14)),
]


def metadata() -> bytes:
    """Numbers are the fields' positions in TFLite's metadata schema."""
    builder = flatbuffers.Builder()

    def table(children: dict[int, int], tags: dict[int, int]) -> int:
        builder.StartObject(8)
        for field, child in children.items():
            builder.PrependUOffsetTRelativeSlot(field, child, 0)
        for field, tag in tags.items():
            builder.PrependUint8Slot(field, tag, 0)
        return int(builder.EndObject())

    def vector(tables: list[int]) -> int:
        builder.StartVector(4, len(tables), 4)
        for child in reversed(tables):
            builder.PrependUOffsetTRelative(child)
        return int(builder.EndVector())

    def normalizing(normalization: Normalization) -> int:
        mean, std = (builder.CreateNumpyVector(np.array(values, np.float32)) for values in normalization)
        return table({1: table({0: mean, 1: std}, {})}, {0: 1})

    def labels(name: str, locale: str) -> int:
        return table({0: builder.CreateString(name), 3: builder.CreateString(locale)}, {2: 2})

    inputs = [table({4: vector([normalizing(i.normalization)] if i.normalization else [])}, {}) for i in INPUTS]
    files = [labels(name, locale) for name, (locale, _) in LABELS.items()]
    outputs = [table({6: vector(listed)}, {}) for listed in [files, files[:2], [labels("lost.txt", "")]]]
    builder.Finish(table({3: vector([table({2: vector(inputs), 3: vector(outputs)}, {})])}, {}), b"M001")
    return bytes(builder.Output())


def tensor(spec: Input) -> schema.TensorT:
    tensor = schema.TensorT(name=spec.name, type=spec.type, shape=list(spec.shape))
    if spec.quantization:
        tensor.quantization = schema.QuantizationParametersT(
            scale=[spec.quantization[0]], zeroPoint=[spec.quantization[1]]
        )
    return tensor


def main() -> None:
    everything = list(range(len(INPUTS)))
    model = schema.ModelT(
        version=3,
        operatorCodes=[],
        subgraphs=[schema.SubGraphT([tensor(spec) for spec in INPUTS], everything, everything, [])],
        buffers=[schema.BufferT(), schema.BufferT(list(metadata()))],
        metadata=[schema.MetadataT("TFLITE_METADATA", 1)],
    )
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    file = io.BytesIO(bytes(builder.Output()))
    with zipfile.ZipFile(file, "a") as archive:
        for name, (locale, text) in LABELS.items():
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED if locale else zipfile.ZIP_STORED)
    Path(__file__).with_suffix(".tflite").write_bytes(file.getvalue())


if __name__ == "__main__":
    main()
