"""What a model is raced on. Noise would flatter or hide the passing over of zeros, so real data comes first."""

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image


def for_model(model: Path, details: list[dict[str, Any]], photo: Path) -> tuple[list[NDArray[Any]], bool]:
    """The inputs, and whether they are real: the arrays of the `.npz` file beside the model, or else the photo."""
    if (given := model.with_suffix(".npz")).is_file():
        arrays = list(np.load(given).values())
        found = [(array.dtype.name, list(array.shape)) for array in arrays]
        wanted = [(np.dtype(detail["dtype"]).name, detail["shape"].tolist()) for detail in details]
        if len(found) != len(wanted) or not all(map(_suits, found, wanted)):
            raise SystemExit(f"{given} holds {found}, but the model takes {wanted}")
        return arrays, True
    if any(detail["shape"][1:].min(initial=0) < 0 for detail in details):
        raise SystemExit(f"{model} leaves a side open, so its inputs must be in {given}")
    details = [{**detail, "shape": np.abs(detail["shape"])} for detail in details]
    pictures, random = [_picture(detail, photo) for detail in details], np.random.default_rng(1)
    arrays = [_noise(d, random) if picture is None else picture for d, picture in zip(details, pictures, strict=True)]
    return arrays, all(picture is not None for picture in pictures)


def _suits(found: tuple[str, list[int]], wanted: tuple[str, list[int]]) -> bool:
    """A side of -1 is open."""
    is_ranked = found[0] == wanted[0] and len(found[1]) == len(wanted[1])
    return is_ranked and all(side in (-1, own) for own, side in zip(found[1], wanted[1], strict=True))


def _picture(detail: dict[str, Any], photo: Path) -> NDArray[Any] | None:
    """Floats run from 0 to 1, and bytes over their whole range."""
    shape, dtype = detail["shape"].tolist(), np.dtype(detail["dtype"])
    if len(shape) != 4 or shape[0] != 1 or 3 not in (shape[1], shape[3]):
        return None
    height, width = shape[1:3] if shape[3] == 3 else shape[2:]
    pixels = np.asarray(Image.open(photo).convert("RGB").resize((width, height)), "float32")
    pixels = pixels if shape[3] == 3 else pixels.transpose(2, 0, 1)
    values = pixels / 255 if dtype.kind == "f" else pixels - 128 if dtype == np.int8 else pixels
    return np.ascontiguousarray(values[None], dtype)


def _noise(detail: dict[str, Any], random: np.random.Generator) -> NDArray[Any]:
    dtype = np.dtype(detail["dtype"])
    if dtype.kind != "f" and dtype.itemsize > 1:
        # These are usually indices or masks. Equal ones would give equal rows, which the engine computes only once.
        return (np.arange(detail["shape"].prod(), 0, -1) % 2).reshape(detail["shape"]).astype(dtype)
    return np.asarray(random.random(detail["shape"]) * (1 if dtype.kind == "f" else 127), dtype)
