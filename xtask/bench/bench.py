"""Races the plugin, under the WasmEdge CLI, against the format's own runtime and OpenVINO: warm, cold and in memory."""

import argparse
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import inputs
import numpy as np
import onnxruntime
import report
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from report import Figures, Heat, Row

HERE = Path(__file__).parent
DOCS = HERE.parents[1] / "docs"
Tensors = tuple[list[dict[str, Any]], list[str]]
"""The name, type and shape of each input, and the name of each output."""


class FailedError(Exception):
    """One side could not run the model."""


def resident(process: subprocess.Popen[str], field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def measure(command: list[str], threads: int) -> Figures:
    """Runs one side in a fresh process. Its memory is how far its peak lies above where it stood before loading."""
    environment = os.environ | {"WASMEDGE_TRACT_THREADS": str(threads)}
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=subprocess.STDOUT, text=True, env=environment
    ) as side:
        assert side.stdin and side.stdout
        log, before = "", 0
        for line in side.stdout:
            if line == "ready\n":
                before = resident(side, "VmRSS")
                print(file=side.stdin, flush=True)
            elif times := re.fullmatch(r"([\d.e-]+) ([\d.e-]+)\n", line):
                figures = Figures(float(times[1]), float(times[2]), max(resident(side, "VmHWM") - before, 1))
                side.communicate("\n")
                return figures
            else:
                log += line
    raise FailedError(f"`{' '.join(command)}` failed:\n{log}")


def agree(model: Path, own: str) -> bool:
    """Whether the peers' latest outputs differ on average by less than a twentieth of their range."""
    expected, got = (list(np.load(f"{model}.{peer}.npz").values()) for peer in [own, "OpenVINO"])
    if [array.size for array in expected] != [array.size for array in got]:
        return False
    pairs = [(a.ravel().astype(float), b.ravel().astype(float)) for a, b in zip(expected, got, strict=True)]
    return all(np.abs(a - b).mean() <= np.ptp(np.append(a, 0)) / 20 for a, b in pairs)


def lite_tensors(model: Path) -> Tensors:
    Interpreter(str(model)).allocate_tensors()
    plain = Interpreter(str(model), experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES)
    return plain.get_input_details(), [detail["name"] for detail in plain.get_output_details()]


def onnx_tensors(model: Path) -> Tensors:
    def detail(input: Any) -> dict[str, Any]:
        dtype = input.type.removeprefix("tensor(").removesuffix(")")
        shape = np.array([side if isinstance(side, int) else -1 for side in input.shape], int)
        return {"name": input.name, "dtype": "float32" if dtype == "float" else dtype, "shape": shape}

    # From its bytes, as the guest loads it.
    session = onnxruntime.InferenceSession(model.read_bytes(), providers=["CPUExecutionProvider"])
    return list(map(detail, session.get_inputs())), [output.name for output in session.get_outputs()]


class Runtime(NamedTuple):
    """A format's own runtime."""

    name: str
    package: str
    tensors: Callable[[Path], Tensors]
    """It fails for a model that the runtime cannot run."""


LITERT = Runtime("LiteRT", "ai-edge-litert", lite_tensors)
ONNX_RUNTIME = Runtime("ONNX Runtime", "onnxruntime", onnx_tensors)


def race(args: argparse.Namespace, model: Path, folder: Path) -> Row:
    copy = shutil.copyfile(model, folder / ("model.tflite" if args.own is LITERT else "model.onnx"))
    details, outputs = args.own.tensors(model)
    arrays, is_real = inputs.for_model(model, details, args.photo)
    np.savez(folder / "inputs.npz", *arrays)
    guest = [*args.wasmedge, "--dir", f"/io:{folder}", args.guest, str(args.seconds), f"/io/{copy.name}"]
    for index, (detail, array) in enumerate(zip(details, arrays, strict=True)):
        array.tofile(folder / str(index))
        guest += [detail["name"], f"/io/{index}", f"{array.dtype.name}:{','.join(map(str, array.shape))}"]
    guest += ["--", *outputs]

    def side(name: str, threads: int) -> Figures:
        files = [str(copy), str(folder / "inputs.npz")]
        peer = [sys.executable, str(HERE / "peers.py"), name, str(args.seconds), str(threads), *files]
        return measure(guest if name == "plugin" else peer, threads)

    names = ["plugin", args.own.name, "OpenVINO"]

    def heat(threads: int) -> Heat:
        rounds = []
        for _ in range(args.rounds):
            rounds.append(list(map(partial(side, threads=threads), names[:2])))
            try:
                rounds[-1] += [side(name, threads) for name in names[2:]]
                if names[2:] and not agree(copy, args.own.name):
                    raise FailedError(f"its answer is not {args.own.name}'s")
            except FailedError as error:
                print(f"SKIPPED OpenVINO on {model.name}: {str(error).strip().splitlines()[-1]}", file=sys.stderr)
                names.pop()
        return Heat(*(Figures(*best) for best in np.min([turn[: len(names)] for turn in rounds], axis=0)))

    return Row(model.stem, is_real, heat(1), heat(args.threads))


def mediapipe_models(wheel: Path, folder: Path) -> list[Path]:
    with zipfile.ZipFile(wheel) as archive:
        return [Path(archive.extract(name, folder)) for name in sorted(archive.namelist()) if name.endswith(".tflite")]


def runs(own: Runtime, model: Path) -> bool:
    try:
        own.tensors(model)
    except Exception as error:  # ONNX Runtime's errors share no narrower type.
        print(f"SKIPPED {model.name}, which {own.name} cannot run: {str(error).splitlines()[0]}", file=sys.stderr)
        return False
    return True


def cpu_name() -> str:
    fields = dict(re.findall(r"(?m)^([\w ]+?)\s*: (.*)$", Path("/proc/cpuinfo").read_text()))
    family = f" (family {fields['cpu family']}, model {fields['model']})" if "cpu family" in fields else ""
    return str(fields.get("model name", platform.machine())) + family


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cargo xtask bench", description=__doc__)
    parser.add_argument(
        "models", nargs="*", type=Path, metavar="MODEL", help=".tflite or .onnx files (default: MediaPipe's)"
    )
    parser.add_argument("--threads", type=int, default=2, help="for the race on several threads (default: 2)")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side, of which the best counts")
    parser.add_argument("--seconds", type=float, default=0.3, help="of warm runs in each turn")
    parser.add_argument("--photo", type=Path, help="for models that take one and have no MODEL.npz of inputs")
    parser.add_argument("--write", action="store_true", help="put the results into docs/performance.md")
    for name in ["guest", "layers", "wheel"]:
        parser.add_argument(f"--{name}", required=True, help=argparse.SUPPRESS)
    parser.add_argument("--wasmedge", action="append", required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    for model in args.models:
        if not model.is_file():
            parser.error(f"{model} is not a file")
    is_onnx = {model.suffix.lower() == ".onnx" for model in args.models}
    if len(is_onnx) > 1:
        parser.error("the models of one race must be of one format")
    args.own = ONNX_RUNTIME if any(is_onnx) else LITERT
    if min(args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    return args


def main() -> None:
    args, rows = parse_arguments(), []
    layers = subprocess.run([args.layers], check=True, stdout=subprocess.PIPE, text=True).stdout.strip()
    cpu = f"{cpu_name()}, {layers.split('`')[1]}"
    peers = f"{args.own.name} {version(args.own.package)} and OpenVINO {version('openvino')}"
    lines = [f"Measured on {cpu}, with {os.cpu_count()} CPUs, against {peers}.\n"]
    lines.append(report.header(args.threads, args.own.name))
    with tempfile.TemporaryDirectory() as folder:
        models = list(filter(partial(runs, args.own), args.models or mediapipe_models(args.wheel, Path(folder))))
        if not models:
            raise SystemExit("there is no model to race")
        print(*lines, sep="\n", flush=True)
        for model in models:
            rows.append(race(args, model, Path(folder)))
            lines.append(report.line(rows[-1]))
            print(lines[-1], flush=True)
    lines.append(report.footer(rows))
    print(lines[-1], layers, sep="\n\n")
    if args.write and args.own is ONNX_RUNTIME:
        report.replace_section(DOCS / "performance.md", "onnx", "\n".join(lines))
    elif args.write:
        report.replace_section(DOCS / "performance.md", "models", "\n".join(lines))
        report.replace_section(DOCS / "performance.md", "kernels", layers)
        (DOCS / "performance.svg").write_text(report.chart(rows, cpu))


if __name__ == "__main__":
    try:
        main()
    except FailedError as error:
        raise SystemExit(str(error)) from None
