"""Races a language model, in a guest under the WasmEdge CLI, against LiteRT-LM and llama.cpp.

Each side answers one prompt in a fresh process. llama.cpp takes part if llama-bench and llama-quantize are on the PATH.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
# Each kind of weights, and llama.cpp's nearest.
WEIGHTS = {"int8": "Q8_0", "int4": "Q4_0"}
PROMPT = "Tell a long story that begins so. " + "The ferry left the harbour at dawn, and nobody knew its captain. " * 16
TOKENS = 64


class Figures(NamedTuple):
    """Tokens a second, twice; seconds from the start to the first token; and bytes."""

    prefill: float
    decode: float
    start: float
    memory: float


def run(command: list[Any], threads: int, text: str = "") -> tuple[str, float, int]:
    """What a process prints, the seconds until its first line, and its peak memory.

    That is never less than this process's, so the large libraries are imported only in scripts of their own.
    """
    environment = os.environ | {"WASMEDGE_TRACT_THREADS": str(threads), "MKL_NUM_THREADS": str(threads)}
    with tempfile.TemporaryFile("w+") as given, tempfile.TemporaryFile("w+", errors="replace") as log:
        print(text, file=given)
        given.seek(0)
        start = time.perf_counter()
        with subprocess.Popen(command, stdin=given, stdout=subprocess.PIPE, stderr=log, env=environment) as side:
            assert side.stdout
            output = side.stdout.readline()
            seconds = time.perf_counter() - start
            output += side.stdout.read()
            _, status, usage = os.wait4(side.pid, 0)
        if status:
            log.seek(0)
            raise SystemExit(f"`{' '.join(map(str, command))}` failed:\n{log.read()}")
    return output.decode(), seconds, usage.ru_maxrss * 1024


def guest(args: argparse.Namespace, bundle: Path, tokens: int) -> list[str]:
    """The command for greedy replies to the lines of its input."""
    model = ["--dir", f"/model:{bundle.resolve().parent}", args.guest, f"/model/{bundle.resolve().name}"]
    return [*args.wasmedge, *model, "--temperature", "0", "--max-tokens", str(tokens), "--json"]


def ours(args: argparse.Namespace, bundle: Path, threads: int) -> tuple[Figures, int]:
    """Also gives the length of the prompt."""
    output, seconds, memory = run(guest(args, bundle, TOKENS), threads, PROMPT)
    reply = json.loads(output)
    read, written, decoding = reply["prompt_tokens"], len(reply["tokens"]), reply["decode_seconds"]
    if written < TOKENS // 4:
        raise SystemExit(f"{bundle} ends its reply after {written} tokens, which are too few to time")
    # The first token counts as part of the prefill.
    return Figures(read / reply["prefill_seconds"], (written - 1) / decoding, seconds - decoding, memory), read


def litert_lm(bundle: Path, prompt: str, threads: int, cache: str) -> Figures:
    command = [sys.executable, HERE / "litert_lm_side.py", bundle, str(threads), cache, prompt, str(TOKENS)]
    output, _, memory = run(command, threads)
    prefill, decode, start = json.loads(output)
    return Figures(prefill, decode, start, memory)


def llama_cpp(model: Path, threads: int, prompt_tokens: int) -> Figures:
    """Its benchmark warms up first, and decodes with a context as long as the others'. It does not time its start."""
    speeds, peak = [], 0
    for sizes in [("-p", prompt_tokens, "-n", 0), ("-p", 0, "-n", TOKENS, "-d", prompt_tokens)]:
        options = map(str, (*sizes, "-t", threads, "-r", 1, "-o", "jsonl"))
        output, _, memory = run(["llama-bench", "-m", model, *options], threads)
        speeds.append(json.loads(output)["avg_ts"])
        peak = max(peak, memory)
    return Figures(speeds[0], speeds[1], np.nan, peak)


def race(args: argparse.Namespace, weights: str, bundle: Path, gguf: Path | None, threads: int) -> None:
    prompt = run([sys.executable, HERE / "render.py", args.source, PROMPT], 1)[0]
    with tempfile.TemporaryDirectory() as cache:
        # These first runs bring the file into memory, and fill LiteRT-LM's cache of packed weights.
        prompt_tokens = ours(args, bundle, threads)[1]
        litert_lm(bundle, prompt, threads, cache)
        sides: dict[str, Callable[[], Figures]] = {
            "wasmedge-tract": lambda: ours(args, bundle, threads)[0],
            "LiteRT-LM": partial(litert_lm, bundle, prompt, threads, ":nocache"),
            "LiteRT-LM, cached": partial(litert_lm, bundle, prompt, threads, cache),
        }
        if gguf:
            sides[f"llama.cpp {WEIGHTS[weights]}"] = partial(llama_cpp, gguf, threads, prompt_tokens)
        rounds = [[side() for side in sides.values()] for _ in range(args.rounds)]
    medians = [Figures(*figures) for figures in np.median(rounds, axis=0)]
    for name, figures in zip(sides, medians, strict=True):
        own = medians[0]
        gains = [own.prefill / figures.prefill, own.decode / figures.decode, figures.start / own.start]
        cells = [f"{figures.prefill:.0f}", f"{figures.decode:.1f}", f"{figures.start:.2f}"]
        if figures is not own:
            cells = ["" if np.isnan(gain) else f"{cell} ({gain:.2f})" for cell, gain in zip(cells, gains, strict=True)]
        title = f"{weights}, {bundle.stat().st_size / 1e6:.0f} MB | {threads}" if figures is own else " | "
        print(f"| {title} | {name} | {' | '.join(cells)} | {figures.memory / 1e6:.0f} |", flush=True)


def exported(args: argparse.Namespace, weights: str) -> Path:
    bundle = Path(args.folder, weights, "model.litertlm")
    if not bundle.is_file():
        script = [args.xtask, "python", ROOT / "tools/requirements.txt", ROOT / "tools/export.py"]
        subprocess.run(
            [*script, "chat", args.source, bundle.parent, "--weights", weights], check=True, stdout=sys.stderr
        )
    return bundle


def converted(args: argparse.Namespace, weights: str) -> Path | None:
    if not (shutil.which("llama-bench") and shutil.which("llama-quantize")):
        print("SKIPPED llama.cpp: put llama-bench and llama-quantize on the PATH", file=sys.stderr)
        return None
    file = Path(args.folder, f"{WEIGHTS[weights]}.gguf")
    if not file.is_file():
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as scratch:
            floats, small = Path(scratch, "floats.gguf"), Path(scratch, "small.gguf")
            if subprocess.run([sys.executable, HERE / "to_gguf.py", args.source, floats]).returncode:
                print(f"SKIPPED llama.cpp, for which {args.source} could not be converted", file=sys.stderr)
                return None
            run(["llama-quantize", floats, small, WEIGHTS[weights]], 1)
            small.replace(file)
    return file


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="cargo xtask bench language", description=__doc__)
    default = "HuggingFaceTB/SmolLM2-135M-Instruct"
    parser.add_argument("source", nargs="?", default=default, help="a Hugging Face name or folder (%(default)s)")
    for weights in WEIGHTS:
        parser.add_argument(f"--{weights}", type=Path, metavar="BUNDLE", help="its export (default: one is made)")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2], help="default: 1 and 2")
    parser.add_argument("--rounds", type=int, default=3, help="turns for each side, whose median counts (default: 3)")
    parser.add_argument("--replies", action="store_true", help="compare ten greedy replies with LiteRT's, untimed")
    for option in ("--guest", "--xtask"):
        parser.add_argument(option, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--wasmedge", action="append", required=True, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if min(*args.threads, args.rounds) < 1:
        parser.error("--threads and --rounds must be at least 1")
    args.bundles = {weights: path for weights in WEIGHTS if (path := vars(args)[weights])}
    for path in args.bundles.values():
        if not path.is_file():
            parser.error(f"{path} is not a file")
    args.folder = ROOT / "dist/language" / args.source.strip("./").replace("/", "--")
    return args


def compare_replies(args: argparse.Namespace, bundles: dict[str, Path]) -> None:
    # No race follows, so its libraries may be large.
    import replies

    print(replies.HEADER, flush=True)
    outcomes = []
    for weights, bundle in bundles.items():
        output = run(guest(args, bundle, replies.TOKENS), 1, "\n/clear\n".join(replies.PROMPTS))[0]
        outcomes.append(replies.compare(args.source, bundle, [json.loads(line) for line in output.splitlines()]))
        print(outcomes[-1].row(weights), flush=True)
    if not all(outcome.are_near_ties() for outcome in outcomes):
        raise SystemExit("a token differs from LiteRT's by more than a near tie")


def main() -> None:
    args = arguments()
    bundles = args.bundles or {weights: exported(args, weights) for weights in WEIGHTS}
    if args.replies:
        return compare_replies(args, bundles)
    ggufs = {weights: converted(args, weights) for weights in bundles}
    print(f"{args.source}, against LiteRT-LM {version('litert-lm-api')}. In brackets is our speed-up.\n")
    print("| Weights | Threads | Runtime | Prefill, tokens/s | Decode, tokens/s | Start to first token, s | Peak, MB |")
    print("|---|--:|---|--:|--:|--:|--:|", flush=True)
    for weights, bundle in bundles.items():
        for threads in args.threads:
            race(args, weights, bundle, ggufs[weights], threads)


if __name__ == "__main__":
    main()
