"""Times decoding and resizing to 224x224 beside OpenCV and Pillow, on one thread, for docs/performance.md.

cargo xtask python plugin/imaging/benches/requirements.txt plugin/imaging/benches/compare.py PHOTO...
"""

import io
import subprocess
import sys
import timeit
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import cv2
import numpy as np
from PIL import Image

SIZE = (224, 224)
ROUNDS = 5
RUNS = 15


def opencv(file: bytes, interpolation: int) -> None:
    image = cv2.imdecode(np.frombuffer(file, np.uint8), cv2.IMREAD_COLOR)
    assert image is not None
    cv2.resize(image, SIZE, interpolation=interpolation)


def pillow(file: bytes) -> None:
    image = Image.open(io.BytesIO(file))
    image.draft("RGB", (2 * SIZE[0], 2 * SIZE[1]))
    image.resize(SIZE, Image.Resampling.BICUBIC)


def take_turns(path: Path) -> list[float]:
    """Our two times, then those of OpenCV's two filters and of Pillow, in milliseconds."""
    bench = ["cargo", "bench", "--quiet", "--package", "wasmedge-tract-imaging", "--bench", "load", "--", str(path)]
    ours = [float(line) for line in subprocess.check_output(bench, cwd=Path(__file__).parent).split()]
    file = path.read_bytes()
    peers = [partial(opencv, file, cv2.INTER_LINEAR), partial(opencv, file, cv2.INTER_AREA), partial(pillow, file)]
    return ours + [median(timeit.repeat(peer, number=1, repeat=RUNS)) * 1e3 for peer in peers]


def main() -> None:
    cv2.setNumThreads(1)
    # Once it has freed a large block, glibc reuses memory for the peers' images, which spares them page faults.
    np.empty(30 << 20, np.uint8)
    print("| File | Bilinear, ms | OpenCV, ms | Speed-up | Antialiased, ms | Faster peer, ms | Speed-up |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    speedups = []
    for path in (Path(name).resolve() for name in sys.argv[1:]):
        bilinear, smooth, linear_peer, *smooth_peers = np.min([take_turns(path) for _ in range(ROUNDS)], axis=0)
        pairs = [(bilinear, linear_peer), (smooth, min(smooth_peers))]
        speedups += [peer / ours for ours, peer in pairs]
        image = Image.open(path)
        cells = " | ".join(f"{ours:.1f} | {peer:.1f} | {peer / ours:.2f}" for ours, peer in pairs)
        print(f"| {image.format}, {image.width}x{image.height}, {path.stat().st_size / 1e6:.1f} MB | {cells} |")
    print(f"\nGeometric mean: {geometric_mean(speedups):.2f}")


if __name__ == "__main__":
    main()
