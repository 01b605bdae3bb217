"""Packs the models of MediaPipe's wheel as .task bundles, for the tests: `bundles.py WHEEL FOLDER`.

It needs only the standard library. The published bundles have the same layout.
"""

import io
import os
import sys
import zipfile
from pathlib import Path

RECORDED = Path(__file__).parent / "recorded"
MODELS = {
    "face": ("face_detection/face_detection_short_range", "face_landmark/face_landmark"),
    "hand": ("palm_detection/palm_detection_full", "hand_landmark/hand_landmark_full"),
    "pose": ("pose_detection/pose_detection", "pose_landmark/pose_landmark_full"),
}


def packed(files: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, contents in files.items():
            archive.writestr(zipfile.ZipInfo(name), contents)
    return file.getvalue()


def main() -> None:
    wheel, folder = zipfile.ZipFile(sys.argv[1]), Path(sys.argv[2])
    files: dict[str, bytes] = {}
    for subject, paths in MODELS.items():
        detector, landmarks = (wheel.read(f"mediapipe/modules/{path}.tflite") for path in paths)
        models = {f"{subject}_detector.tflite": detector, f"{subject}_landmarks_detector.tflite": landmarks}
        files |= models | {f"{subject}.task": packed(models)}
    gestures = packed({path.name: path.read_bytes() for path in sorted(RECORDED.glob("*gesture*.tflite"))})
    files["gesture.task"] = packed(
        {"hand_landmarker.task": files["hand.task"], "hand_gesture_recognizer.task": gestures}
    )
    for name, contents in files.items():
        # Another test may be reading the file.
        partial = folder / f"partial-{os.getpid()}"
        partial.write_bytes(contents)
        partial.replace(folder / name)


if __name__ == "__main__":
    main()
