"""MediaPipe's own tasks, and the photos that they are compared on."""

import zipfile
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import mediapipe as mp
import numpy as np
from bundles import packed
from mediapipe.tasks.python import BaseOptions, vision
from mediapipe.tasks.python.metadata.metadata_writers.metadata_writer import MetadataWriter

# What `cargo xtask bench pipelines` and the tests leave there: the bundles, their models and the photos.
ASSETS = Path(__file__).parents[2] / "dist/vision"
ANGLES = (0, 30, 60)
# A bundle, and part of a photo: its centre, its size, and how many copies of it stand side by side.
VIEWS = [
    ("face", "grace_hopper.jpg", (256, 260, 512, 400, 1)),
    ("face", "grace_hopper.jpg", (266, 230, 300, 400, 2)),
    ("hand", "zidane.jpg", (1040, 450, 400, 480, 1)),
    ("pose", "bus.jpg", (210, 650, 600, 640, 1)),
]


def view(photo: Path, rect: tuple[int, ...] | None, degrees: float) -> Any:
    """The RGB pixels of a rectangle that is turned clockwise, or else of the whole photo. Outside it is black."""
    pixels = cv2.cvtColor(cv2.imread(str(photo)), cv2.COLOR_BGR2RGB)
    rows, columns, _ = pixels.shape
    x, y, width, height, copies = rect or (columns / 2, rows / 2, columns, rows, 1)
    sin, cos = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
    turn = np.array([[cos, -sin], [sin, cos]])
    origin = np.array([x, y]) - 0.5 - turn @ (np.array([width, height]) / 2 - 0.5)
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return np.tile(cv2.warpAffine(pixels, np.column_stack([turn, origin]), (width, height), flags=flags), (copies, 1))


def image(pixels: Any) -> Any:
    return mp.Image(mp.ImageFormat.SRGB, pixels)


def landmarker(bundle: Path, subjects: int, is_video: bool = False) -> Any:
    if bundle == ASSETS / "face.task":
        # The tasks take only faces of 478 points, and the wheel's model has 468.
        mesh = mp.solutions.face_mesh.FaceMesh(not is_video, subjects)

        def detect(photo: Any) -> Any:
            faces = mesh.process(photo.numpy_view()).multi_face_landmarks or []
            return SimpleNamespace(face_landmarks=[face.landmark for face in faces])

        return SimpleNamespace(detect=detect)
    with zipfile.ZipFile(bundle) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    if (pose := files.get("pose_landmarks_detector.tflite")) and b"TFLITE_METADATA" not in pose:
        # The tasks refuse a model that does not state its range, as the wheel's does not.
        writer = MetadataWriter.create(bytearray(pose)).add_general_info("pose").add_image_input([0], [255])
        files["pose_landmarks_detector.tflite"] = bytes(writer.populate()[0])
    name, count = next(
        (name, count)
        for file, name, count in [
            ("face_detector.tflite", "FaceLandmarker", "num_faces"),
            ("hand_detector.tflite", "HandLandmarker", "num_hands"),
            ("pose_detector.tflite", "PoseLandmarker", "num_poses"),
            ("hand_landmarker.task", "GestureRecognizer", "num_hands"),
        ]
        if file in files
    )
    mode = vision.RunningMode.VIDEO if is_video else vision.RunningMode.IMAGE
    base = BaseOptions(model_asset_buffer=packed(files))
    return getattr(vision, name).create_from_options(getattr(vision, f"{name}Options")(base, mode, **{count: subjects}))


def points(result: Any, pixels: Any) -> list[Any]:
    """Each subject's landmarks in pixels, with their depth on the scale of x."""
    height, width, _ = pixels.shape
    subjects = next(getattr(result, name) for name in vars(result) if name.count("_") == 1 and "landmarks" in name)
    return [np.array([[point.x * width, point.y * height, point.z * width] for point in one]) for one in subjects]
