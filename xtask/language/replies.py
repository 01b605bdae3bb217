"""Holds greedy replies to LiteRT's, token for token, up to a near tie.

LiteRT reads each of our replies, and picks its own token at every step. What a near tie is comes from LiteRT alone. It
reads the same tokens again with noise of a float's last bit on its attention scores, as another order of summing would
give. Wherever that moves an activation across a rounding boundary, the error grows to a whole 8-bit step.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from transformers import AutoTokenizer

PROMPTS = [
    "Why is the sky blue?",
    "Write a haiku about autumn.",
    "What is 12 times 12?",
    "Traduis en français: good morning",
    "Write a Python function that reverses a string.",
    "List three planets.",
    "東京について教えて",
    "Who wrote Hamlet?",
    "Give me a tip for sleeping better 🙂",
    "Summarise: "
    + "The committee met on Tuesday to discuss the budget, and agreed to postpone the vote. " * 9
    + "End.",
]
TOKENS = 24
# The last bit of a score between 8 and 16.
NOISE = 2.0**-20
SECTION_BYTES = 16384
HEADER = (
    "| Weights | Tokens | Same replies | Other tokens | Their largest margin "
    "| LiteRT with noise: same replies | Other tokens | Their largest margin | Largest move of a margin |\n"
    f"|---|{'--:|' * 8}"
)

Floats = NDArray[np.float32]


@dataclass
class Outcome:
    """For each reply, by how much LiteRT's best logit lies above that of each token which was picked."""

    ours: list[Floats] = field(default_factory=list)
    noisy: list[Floats] = field(default_factory=list)
    # The most that the noise moves the gap between LiteRT's two best tokens.
    tie: float = 0.0

    def are_near_ties(self) -> bool:
        return all(margins.max() <= self.tie for margins in self.ours)

    def row(self, title: str) -> str:
        cells = [title, str(sum(map(len, self.ours)))]
        for replies in (self.ours, self.noisy):
            same, margins = sum(not reply.any() for reply in replies), np.concatenate(replies)
            cells += [f"{same} of {len(replies)}", str(np.count_nonzero(margins)), f"{margins.max():.2f}"]
        return f"| {' | '.join(cells)} | {self.tie:.2f} |"


class LiteRt:
    def __init__(self, bundle: Path) -> None:
        file = bundle.read_bytes()
        start = next(at for at in range(0, len(file), SECTION_BYTES) if file[at + 4 : at + 8] == b"TFL3")
        self.interpreter = Interpreter(model_content=file[start:], num_threads=1)
        prefill = next(key for key in self.interpreter.get_signature_list() if key.startswith("prefill"))
        self.prefill, self.decode = map(self.interpreter.get_signature_runner, [prefill, "decode"])
        self.random = np.random.default_rng(0)

    def logits(self, prompt: list[int], reply: list[int], noise: float) -> Floats:
        """A row for each token of the reply."""
        inputs = self.decode.get_input_details()
        cache = {name: np.zeros(info["shape"], info["dtype"]) for name, info in inputs.items() if "cache" in name}

        def run(signature: Any, tokens: list[int], start: int) -> dict[str, Any]:
            shape = signature.get_input_details()["mask"]["shape"]
            positions = np.arange(start, start + shape[-2], dtype=np.int32)
            seen = np.arange(shape[-1]) <= positions[:, None]
            mask = np.where(seen, self.random.uniform(-noise, noise, shape), -1e38).astype(np.float32)
            padded = np.array([(tokens + [0] * shape[-2])[: shape[-2]]], np.int32)
            return dict(signature(tokens=padded, input_pos=positions, mask=mask, **cache))

        for start in range(0, len(prompt) - 1, self.prefill.get_input_details()["tokens"]["shape"][-1]):
            cache = run(self.prefill, prompt[start:-1], start)
        rows = []
        for position, token in enumerate([prompt[-1], *reply[:-1]], len(prompt) - 1):
            cache = run(self.decode, [token], position)
            rows.append(cache.pop("logits").ravel())
        return np.array(rows)


def compare(source: str, bundle: Path, replies: list[dict[str, Any]]) -> Outcome:
    tokenizer, litert, outcome = AutoTokenizer.from_pretrained(source), LiteRt(bundle), Outcome()
    for text, reply in zip(PROMPTS, replies, strict=True):
        messages = [{"role": "user", "content": text}]
        prompt = tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)
        if len(prompt) != reply["prompt_tokens"]:
            raise SystemExit(f"{text!r} has {reply['prompt_tokens']} tokens, and in Hugging Face {len(prompt)}")
        tokens = [*reply["tokens"], tokenizer.eos_token_id][:TOKENS]
        exact, noisy = (litert.logits(prompt, tokens, noise) for noise in (0, NOISE))
        steps, (second, best) = np.arange(len(tokens)), exact.argsort(1, stable=True).T[-2:]
        outcome.ours.append(exact[steps, best] - exact[steps, tokens])
        outcome.noisy.append(exact[steps, best] - exact[steps, noisy.argmax(1)])
        moves = (noisy - exact)[steps, best] - (noisy - exact)[steps, second]
        outcome.tie = max(outcome.tie, float(np.abs(moves).max()))
    return outcome
