"""Races whole pipelines, from a JPEG file to a result, against MediaPipe's Python package on one core.

For a bundle, it also tells how far the landmarks are from MediaPipe's, upright and turned by 30 and 60 degrees.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from mediapipe.tasks.python import BaseOptions, vision
from reference import ANGLES, ASSETS, VIEWS, image, landmarker, points, view

MAX_SUBJECTS = 8
QUALITY = [cv2.IMWRITE_JPEG_QUALITY, 90]


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cargo xtask bench pipelines", description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, help="a .task bundle, or a detector with TFLite metadata")
    parser.add_argument("photos", nargs="*", type=Path, help="photos for it")
    parser.add_argument("--rounds", type=int, default=5, help="how often the two sides take turns (default: 5)")
    parser.add_argument("--seconds", type=float, default=0.5, help="the length of a turn (default: 0.5)")
    parser.add_argument("--picture", help="where to draw the first photo's landmarks at each angle")
    for option in ("--guest", "--landmarks"):
        parser.add_argument(option, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--wasmedge", action="append", required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.model and not args.photos:
        parser.error("name a photo after the model")
    return args


def their_task(model: Path) -> Callable[[Any], Any]:
    if model.suffix == ".task":
        task = landmarker(model, MAX_SUBJECTS)
    elif model == ASSETS / "face_detector.tflite":
        task = vision.FaceDetector.create_from_model_path(str(model))
    else:
        options = vision.ObjectDetectorOptions(BaseOptions(str(model)), score_threshold=0.5)
        task = vision.ObjectDetector.create_from_options(options)
    return lambda pixels: (getattr(task, "recognize", None) or task.detect)(image(pixels))


def decoded(file: bytes) -> Any:
    return cv2.cvtColor(cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def their_time(task: Callable[[Any], Any], file: bytes, seconds: float) -> float:
    times: list[float] = []
    while len(times) < 5 or sum(times) < seconds:
        start = time.perf_counter()
        task(decoded(file))
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def guest(args: argparse.Namespace, program: str, model: Path, photo: Path, *options: str) -> str:
    folders = ["--dir", f"/model:{model.parent}", "--dir", f"/photo:{photo.parent}"]
    command = [*args.wasmedge, *folders, program, f"/model/{model.name}", f"/photo/{photo.name}", *options]
    environment = os.environ | {"WASMEDGE_TRACT_THREADS": "1"}
    return subprocess.run(command, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def distance(args: argparse.Namespace, task: Callable[[Any], Any], model: Path, photo: Path) -> str:
    """The mean distance of a subject's points, as a share of the longer side of their bounds, for the worst subject."""
    pixels = decoded(photo.read_bytes())
    theirs = [subject[:, :2] for subject in points(task(pixels), pixels)]
    found = json.loads(guest(args, args.landmarks, model, photo, "--json"))["subjects"]
    ours = [np.array(subject["points"])[:, :2] for subject in found]
    if len(ours) != len(theirs) or not ours:
        return f"{len(ours)} subjects, MediaPipe {len(theirs)}"
    gaps = [min(np.linalg.norm(a - b, axis=1).mean() for a in ours) / np.ptp(b, axis=0).max() for b in theirs]
    return f"{max(gaps):.2%}"


def draw(args: argparse.Namespace, model: Path, photos: list[Path]) -> None:
    for photo in photos:
        guest(args, args.landmarks, model, photo, "--output", f"/photo/{photo.stem}.png")
    picture = np.hstack([cv2.imread(str(photo.with_suffix(".png"))) for photo in photos])
    cv2.imwrite(args.picture, cv2.resize(picture, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA), QUALITY)


def main() -> None:
    args = arguments()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    cv2.setNumThreads(1)
    defaults: list[tuple[Path, Path, Any]] = [
        (ASSETS / f"{name}.task", ASSETS / photo, rect) for name, photo, rect in VIEWS
    ]
    defaults.append((ASSETS / "face_detector.tflite", ASSETS / "grace_hopper.jpg", None))
    print("| Model | Photo | Found | Ours, ms | MediaPipe, ms | Speed-up | Distance at 0, 30 and 60 degrees |")
    print("|---|---|--:|--:|--:|--:|---|")
    for model, photo, rect in [(args.model.resolve(), photo, None) for photo in args.photos] or defaults:
        with tempfile.TemporaryDirectory() as folder:
            files = [Path(folder, f"{angle}.jpg") for angle in ANGLES]
            for file, angle in zip(files, ANGLES, strict=True):
                cv2.imwrite(str(file), (pixels := view(photo, rect, angle))[..., ::-1], QUALITY)
            task, ours, theirs = their_task(model), [], []
            for _ in range(args.rounds):
                found, seconds = guest(args, args.guest, model, files[0], str(args.seconds)).split()
                ours.append(float(seconds))
                theirs.append(their_time(task, files[0].read_bytes(), args.seconds))
            distances = [distance(args, task, model, file) for file in files if model.suffix == ".task"]
            if args.picture:
                draw(args, model, files)
                args.picture = None
        a, b = (1e3 * statistics.median(times) for times in (ours, theirs))
        name = f"{photo.stem}, {pixels.shape[1]}x{len(pixels)}"
        print(f"| {model.name} | {name} | {found} | {a:.1f} | {b:.1f} | {b / a:.2f} | {'; '.join(distances)} |")


if __name__ == "__main__":
    main()
