"""Records what MediaPipe's tasks find in parts of the test photos, at several angles, in recorded/landmarks.txt.

    cargo xtask python tests/vision/requirements.txt tests/vision/landmarks.py    # after `cargo xtask test`

A line has these fields between bars: the bundle and the photo, the view with its angle, and then three for each
subject from the left. Those are its points, its points in metres, and the labels and scores of its side and gesture.
"""

from typing import Any

import numpy as np
from bundles import RECORDED
from reference import ANGLES, ASSETS, VIEWS, image, landmarker, points, view

# Of a face, only every so many points are kept.
FACE_STEP = 13
# Each frame is cropped by the points of the one before, so rounding errors grow. A short video keeps them small.
VIDEO_ANGLES = (0, 10, 20, 30)


def numbers(values: Any) -> str:
    return " ".join(f"{value:.4g}" for value in np.ravel(values))


def line(name: str, photo: str, rect: tuple[int, ...], angle: int, result: Any, pixels: Any) -> str:
    fields = [f"{name} {photo}", numbers([*rect, angle])]
    worlds = getattr(result, "hand_world_landmarks", getattr(result, "pose_world_landmarks", []))
    for index, subject in sorted(enumerate(points(result, pixels)), key=lambda entry: entry[1][0, 0]):
        classes = [getattr(result, kind)[index][0] for kind in ("handedness", "gestures") if hasattr(result, kind)]
        fields.append(numbers(subject[:: FACE_STEP if name == "face" else 1]))
        fields.append(numbers([[point.x, point.y, point.z] for point in worlds[index]] if worlds else []))
        fields.append(" ".join(f"{one.category_name} {one.score:.4f}" for one in classes))
    assert len(fields) > 2, f"MediaPipe finds nothing: {fields}"
    return "|".join(fields) + "\n"


def main() -> None:
    lines = []
    _, hand_photo, hand_rect = VIEWS[2]
    for name, photo, rect in [*VIEWS, ("gesture", hand_photo, hand_rect)]:
        task = landmarker(ASSETS / f"{name}.task", 8)
        for angle in ANGLES:
            pixels = view(ASSETS / photo, rect, angle)
            result = (task.recognize if name == "gesture" else task.detect)(image(pixels))
            lines.append(line(name, photo, rect, angle, result, pixels))
    # MediaPipe smooths the points of faces and bodies on video, but not those of hands.
    name, photo, rect = VIEWS[2]
    task = landmarker(ASSETS / f"{name}.task", 1, is_video=True)
    for frame, angle in enumerate(VIDEO_ANGLES):
        pixels = view(ASSETS / photo, rect, angle)
        lines.append(line("video", photo, rect, angle, task.detect_for_video(image(pixels), 33 * frame), pixels))
    (RECORDED / "landmarks.txt").write_text("".join(lines))


if __name__ == "__main__":
    main()
