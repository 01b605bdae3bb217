"""Checks the manifests on a real control plane. `cargo xtask cluster` runs it."""

import http.client
import json
import os
import random
import re
import secrets
import struct
import sys
import threading
import time
import zlib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import control_plane
from control_plane import WORK, apply, get, has_condition, run, wait_for

PHOTOS, RESULTS, MANIFESTS = WORK / "photos", WORK / "results", WORK / "deploy"
PHOTO_COUNT, CLIENTS = 1000, 8
LABELS = ["/models/labels.txt"] if (WORK / "models/labels.txt").exists() else []


def check(is_so: object, claim: str) -> None:
    print("    ok:" if is_so else "FAILED:", claim)
    if not is_so:
        sys.exit(1)


def write_photos() -> None:
    """PNG files of coloured stripes, no two alike."""

    def chunk(kind: bytes, data: bytes) -> bytes:
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    colours, header = random.Random(0), chunk(b"IHDR", struct.pack(">IIBBBBB", 320, 240, 8, 2, 0, 0, 0))
    for number in range(PHOTO_COUNT):
        rows = b"".join((b"\0" + colours.randbytes(3) * 320) * 60 for _ in range(4))
        photo = PHOTOS / f"{number // 100}/{number}.png"
        photo.parent.mkdir(parents=True, exist_ok=True)
        photo.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(rows, 1)) + chunk(b"IEND", b""))


def classify_with_cli() -> dict[str, str]:
    """The line that the CLI prints for each photo, by the photo's name."""
    os.environ["WASMEDGE_PLUGIN_PATH"] = str(WORK / "plugin")
    lines = run(f"""wasmedge --dir /models:{WORK}/models --dir /photos:{PHOTOS} {WORK}/classify.wasm --json
        /models/model.tflite /photos {" ".join(LABELS)}""").splitlines(keepends=True)
    return {json.loads(line)["photo"].removeprefix("/photos/"): line for line in lines}


def deploy(manifest: str, cpu: str, arguments: list[str]) -> None:
    """Applies a manifest with less CPU, so that all its Pods fit on one small node."""
    listed = run(f"kubectl apply --dry-run=client --output json --filename {MANIFESTS / manifest}")
    objects = json.loads(listed).get("items") or [json.loads(listed)]
    container = objects[0]["spec"]["template"]["spec"]["containers"][0]
    container["resources"]["limits"]["cpu"] = cpu
    container["resources"]["requests"] = {"cpu": "50m"}
    container["args"] += arguments
    apply(*objects)


def claim(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    folder.chmod(0o777)
    named = {"apiVersion": "v1", "metadata": {"name": folder.name}}
    access, size = {"accessModes": ["ReadWriteMany"]}, {"storage": "1Gi"}
    volume = {**access, "capacity": size, "hostPath": {"path": str(folder)}}
    volume_claim = {**access, "resources": {"requests": size}, "volumeName": folder.name}
    apply(
        {**named, "kind": "PersistentVolume", "spec": volume},
        {**named, "kind": "PersistentVolumeClaim", "spec": volume_claim},
    )


def pods(selector: str) -> dict[str, Any]:
    return {pod["metadata"]["name"]: pod for pod in get(f"pods --selector {selector}")["items"]}


def results() -> dict[str, tuple[int, int]]:
    """What would change if a result were written again, by its photo's name."""
    files = {str(file.relative_to(RESULTS).with_suffix("")): file.stat() for file in RESULTS.rglob("*.json")}
    return {photo: (status.st_ino, status.st_mtime_ns) for photo, status in files.items()}


def finished_job() -> Any:
    wait_for("the Job's end", lambda: any(has_condition(get("job batch"), end) for end in ("Complete", "Failed")), 900)
    return get("job batch")


def check_batch(expected: dict[str, str]) -> None:
    print(f"==> A Job of {PHOTO_COUNT} photos on four Pods, of which one is deleted midway")
    run(f"kubectl apply --filename {MANIFESTS}/runtime-class.yaml")
    claim(PHOTOS)
    claim(RESULTS)
    # So little CPU makes the Job slow enough to be caught midway.
    deploy("batch.yaml", "50m", LABELS)
    wait_for("the first results", lambda: len(results()) >= PHOTO_COUNT // 5, interval=0.2)
    early, (victim,) = results(), pods("batch.kubernetes.io/job-completion-index=0")
    run(f"kubectl delete pod {victim} --wait=false")
    print(f"    deleted {victim} after {len(early)} results")
    job = finished_job()
    logs = {name: run(f"kubectl logs {name}").strip() for name in pods("job-name=batch")}
    for name, log in logs.items():
        print(f"    {name}: {log}")
    check(has_condition(job, "Complete"), "the Job is complete")
    counts = [[int(count) for count in re.findall(r"\d+", log)] for log in logs.values()]
    check(any(written and skipped for written, skipped, _ in counts), "a new Pod took over, and skipped what was done")
    check(sum(map(sum, counts)) == len(expected) == PHOTO_COUNT, "each photo belongs to one Pod")
    found = results()
    check(found.keys() == expected.keys(), "each photo has one result, and there are no others")
    check(early.items() <= found.items(), "no result was written again")
    check(
        all((RESULTS / f"{photo}.json").read_text() == line for photo, line in expected.items()), "all equal the CLI's"
    )

    print("==> The same Job again, with a damaged photo among the others")
    run("kubectl delete job batch --cascade=foreground")
    (PHOTOS / "damaged.jpg").write_bytes(b"\xff\xd8\xff")
    deploy("batch.yaml", "500m", LABELS)
    job = finished_job()
    check(has_condition(job, "Failed") and job["status"]["succeeded"] == 3, "one index fails, and so the Job does")
    ends = [pod["status"]["containerStatuses"][0]["state"]["terminated"] for pod in pods("job-name=batch").values()]
    check(any("/photos/damaged.jpg" in end.get("message", "") for end in ends), "the Pod's status names the photo")
    check(results() == found, "the results are as they were")


class Client:
    """Sends photos to the Service, and never sends one again."""

    def __init__(self, token: str, keeps_connection: bool) -> None:
        self.connection = http.client.HTTPConnection(get("service server")["spec"]["clusterIP"], timeout=30)
        self.headers = {"Authorization": f"Bearer {token}", "Connection": "keep-alive" if keeps_connection else "close"}

    def classify(self, photo: bytes) -> tuple[int | str, Any]:
        try:
            self.connection.request("POST", "/classify", photo, self.headers)
            response = self.connection.getresponse()
            return response.status, json.load(response)
        except (OSError, http.client.HTTPException) as error:
            self.connection.close()
            return repr(error), None

    def load(self, expected: dict[str, str], stop: threading.Event) -> Counter[int | str]:
        outcomes: Counter[int | str] = Counter()
        photos = list(expected)
        while not stop.is_set():
            photo = random.choice(photos)
            status, classes = self.classify((PHOTOS / photo).read_bytes())
            best = json.loads(expected[photo])["classes"][0]["class"]
            outcomes["a wrong answer" if status == 200 and classes[0]["index"] != best else status] += 1
        return outcomes


def check_servers(expected: dict[str, str]) -> None:
    print(f"==> A rolling restart of two servers, under {CLIENTS} clients that go through the Service")
    token, photo = secrets.token_hex(), (PHOTOS / next(iter(expected))).read_bytes()
    run(f"kubectl create secret generic server --from-literal token={token}")
    deploy("server.yaml", "500m", [])

    def are_two_ready(old: set[str]) -> bool:
        now = pods("app=server")
        return len(now) == 2 and old.isdisjoint(now) and all(has_condition(pod, "Ready") for pod in now.values())

    wait_for("two servers", lambda: are_two_ready(set()))
    wait_for("the Service", lambda: Client(token, False).classify(photo)[0] == 200)
    check(Client("wrong", False).classify(photo)[0] == 401, "a wrong token is refused")
    old, stop = set(pods("app=server")), threading.Event()
    with ThreadPoolExecutor(CLIENTS) as threads:
        loads = [threads.submit(Client(token, number % 2 == 0).load, expected, stop) for number in range(CLIENTS)]
        try:
            time.sleep(3)
            run("kubectl rollout restart deployment server")
            wait_for("two new servers", lambda: are_two_ready(old))
            time.sleep(3)
        finally:
            stop.set()
    outcomes: Counter[int | str] = sum((load.result() for load in loads), Counter())
    check(set(outcomes) == {200}, f"both Pods were replaced, and no request failed: {dict(outcomes)}")

    # A lossless WebP of 11,000 by 11,000 black pixels, which would take most of the Pod's memory to decode.
    bomb = b"RIFF\x16\0\0\0WEBPVP8L\x0a\0\0\0\x2f" + struct.pack("<I", 10_999 << 14 | 10_999) + b"\x88\x88\x08\0\0"
    check(Client(token, False).classify(bomb)[0] == 413, "a photo that would fill the Pod's memory is refused")
    restarts = [pod["status"]["containerStatuses"][0]["restartCount"] for pod in pods("app=server").values()]
    check(restarts == [0, 0], "no server has crashed")


def main() -> None:
    print(
        "==> Starting etcd, the API server, the scheduler, the controller manager, containerd, kubelet and kube-proxy"
    )
    control_plane.start()
    info = get("nodes")["items"][0]["status"]["nodeInfo"]
    print(
        f"    Kubernetes {info['kubeletVersion']}, {info['containerRuntimeVersion']},",
        run("crun --version").split("\n")[0],
    )
    write_photos()
    expected = classify_with_cli()
    check_batch(expected)
    check_servers(expected)


if __name__ == "__main__":
    main()
