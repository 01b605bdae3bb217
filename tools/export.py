"""Converts a Hugging Face model, by its name or its folder, to the files that a guest opens.

chat      model.litertlm, for generate.wasm
embed     model.tflite and tokenizer.json, for embed.wasm
classify  the same, and labels.txt
speech    model.tflite and tokenizer.json from a Whisper model, for transcribe.wasm
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import litert_torch
import torch
import transformers
from ai_edge_quantizer import quantizer, recipe

Tensors = dict[str, torch.Tensor]

# Only the weights are quantised: by channel to 8 bits, or in blocks of 32 to 4.
RECIPES = {"float32": None, "int8": "dynamic_wi8_afp32", "int4": "dynamic_wi4b32_afp32"}


@dataclass
class Job:
    source: str
    folder: Path
    weights: str
    # The tokens of an input, or of a conversation. Each kind of model has its own default.
    length: int | None = None


class Signature(torch.nn.Module):
    """A function of a model's weights. Its keywords and its result's keys become the signature's aliases."""

    def __init__(self, model: torch.nn.Module, function: Callable[..., Tensors]) -> None:
        super().__init__()
        self.model, self.function = model.eval(), function

    def forward(self, **inputs: torch.Tensor) -> Tensors:
        return self.function(**inputs)


def convert(job: Job, model: torch.nn.Module, **signatures: tuple[Callable[..., Tensors], Tensors]) -> None:
    converter: Any = litert_torch
    for key, (function, sample) in signatures.items():
        converter = converter.signature(key, Signature(model, function).eval(), sample_kwargs=sample)
    path = str(job.folder / "model.tflite")
    converter.convert().export(path)
    if name := RECIPES[job.weights]:
        original = bytearray(Path(path).read_bytes())
        quantizer.Quantizer(original, getattr(recipe, name)()).quantize().export_model(path, overwrite=True)


def save_tokenizer(job: Job) -> Any:
    tokenizer = transformers.AutoTokenizer.from_pretrained(job.source)
    # The padding's token and side are otherwise stated only in tokenizer_config.json.
    if tokenizer.pad_token is not None:
        side, token = tokenizer.padding_side, tokenizer.pad_token
        tokenizer.backend_tokenizer.enable_padding(direction=side, pad_id=tokenizer.pad_token_id, pad_token=token)
    tokenizer.backend_tokenizer.save(str(job.folder / "tokenizer.json"), pretty=False)
    return tokenizer


def convert_encoder(job: Job, model: torch.nn.Module, output: str, is_first_only: bool = False) -> None:
    def encode(**inputs: torch.Tensor) -> Tensors:
        values = model(**inputs)[output]
        return {output: values[:, 0] if is_first_only else values}

    names = save_tokenizer(job).model_input_names
    sample = {name: torch.ones(1, job.length or 128, dtype=torch.int32) for name in names}
    convert(job, model, serving_default=(encode, sample))


def read_json(source: str, name: str) -> Any:
    """Empty if the model has no such file."""
    file = transformers.utils.cached_file(source, name, _raise_exceptions_for_missing_entries=False)
    return json.loads(Path(file).read_text(encoding="utf-8")) if file else {}


def pools_first_token(source: str) -> bool:
    """Whether a sentence-transformers model takes its first token's vector, and not the mean. Others are refused."""
    steps = []
    for module in read_json(source, "modules.json"):
        kind = module["type"].rpartition(".")[2]
        if kind == "Pooling":
            config = read_json(source, f"{module['path']}/config.json")
            modes = [key.split("_")[2] for key, is_on in config.items() if key.startswith("pooling_mode_") and is_on]
            steps.append("+".join(modes) or str(config.get("pooling_mode")))
        elif kind not in ("Transformer", "Normalize"):
            steps.append(kind)
    if steps not in ([], ["mean"], ["cls"]):
        raise SystemExit(f"{source} makes its vector by {', then '.join(steps)}, and only mean or cls can be exported")
    return steps == ["cls"]


def embed(job: Job) -> None:
    """Where the model gives a vector for each token, the plugin takes their mean."""
    is_first_only = pools_first_token(job.source)
    # A text that is cut elsewhere than in sentence-transformers gets another vector.
    stated = read_json(job.source, "sentence_bert_config.json").get("max_seq_length")
    longest = stated or transformers.AutoTokenizer.from_pretrained(job.source).model_max_length
    job = replace(job, length=job.length or min(longest, 512))
    convert_encoder(job, transformers.AutoModel.from_pretrained(job.source), "last_hidden_state", is_first_only)


def classify(job: Job) -> None:
    model = transformers.AutoModelForSequenceClassification.from_pretrained(job.source)
    convert_encoder(job, model, "logits")
    labels = sorted(model.config.id2label.items())
    (job.folder / "labels.txt").write_text("".join(f"{number} {name}\n" for number, name in labels), encoding="utf-8")


def chat(job: Job) -> None:
    # Importing it patches transformers, so the other kinds do without.
    from litert_torch.generative.export_hf import export

    length = job.length or 2048
    with tempfile.TemporaryDirectory(dir=job.folder) as scratch:
        export.export(
            job.source,
            scratch,
            # The short pass spares a short message the padding of the long one.
            prefill_lengths=[min(32, length // 8), min(128, length // 2)],
            cache_length=length,
            quantization_recipe=RECIPES[job.weights] or "none",
        )
        next(Path(scratch).glob("*.litertlm")).replace(job.folder / "model.litertlm")


def speech(job: Job) -> None:
    """`encode` gives each layer's keys and values of a window of sound, and `decode` takes them with one token."""
    model = transformers.WhisperForConditionalGeneration.from_pretrained(job.source)
    config, decoder = model.config, model.model.decoder
    length, heads = job.length or config.max_target_positions // 2, config.decoder_attention_heads

    def split(rows: torch.Tensor) -> torch.Tensor:
        return rows.reshape(1, rows.shape[1], heads, -1).permute(0, 2, 1, 3)

    def keys_and_values(attention: Any, rows: torch.Tensor, prefix: str, layer: int) -> Tensors:
        return {f"{prefix}_{kind}_{layer}": split(getattr(attention, f"{kind}_proj")(rows)) for kind in "kv"}

    def attend(attention: Any, row: torch.Tensor, memory: list[torch.Tensor], mask: Any = 0) -> torch.Tensor:
        keys, values = memory
        scores = torch.matmul(split(attention.q_proj(row)), keys.transpose(2, 3)) * attention.scaling
        return attention.out_proj(torch.matmul(torch.softmax(scores + mask, 3), values).reshape(row.shape))

    def encode(mel: torch.Tensor) -> Tensors:
        sound = model.model.encoder(mel)[0]
        heard: Tensors = {}
        for number, layer in enumerate(decoder.layers):
            heard |= keys_and_values(layer.encoder_attn, sound, "cross", number)
        return heard

    def decode(token: torch.Tensor, position: torch.Tensor, **memory: torch.Tensor) -> Tensors:
        ahead = torch.arange(length, dtype=torch.int32) - position
        mask = (ahead > 0).float() * torch.finfo(torch.float32).min
        row = decoder.embed_tokens(token) + decoder.embed_positions.weight.index_select(0, position)
        outputs: Tensors = {}
        for number, layer in enumerate(decoder.layers):
            normal = layer.self_attn_layer_norm(row)
            latest = keys_and_values(layer.self_attn, normal, "self", number)
            cache = {name: torch.where((ahead == 0).unsqueeze(1), new, memory[name]) for name, new in latest.items()}
            heard = [memory[f"cross_{kind}_{number}"] for kind in "kv"]
            row = row + attend(layer.self_attn, normal, list(cache.values()), mask)
            row = row + attend(layer.encoder_attn, layer.encoder_attn_layer_norm(row), heard)
            row = row + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(row))))
            outputs |= cache
        return outputs | {"logits": model.proj_out(decoder.layer_norm(row))}

    mel = torch.zeros(1, config.num_mel_bins, 2 * config.max_source_positions)
    sample = {"token": torch.zeros(1, 1, dtype=torch.int32), "position": torch.zeros(1, dtype=torch.int32)}
    for prefix, rows in [("cross", config.max_source_positions), ("self", length)]:
        names = [f"{prefix}_{kind}_{number}" for number in range(config.decoder_layers) for kind in "kv"]
        sample |= {name: torch.zeros(1, heads, rows, config.d_model // heads) for name in names}
    save_tokenizer(job)
    convert(job, model, encode=(encode, {"mel": mel}), decode=(decode, sample))


KINDS = {function.__name__: function for function in (chat, embed, classify, speech)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=KINDS)
    parser.add_argument("source", help="such as HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument("--weights", choices=RECIPES, help="default: float32 for embed, otherwise int8")
    lengths = "2048 for chat, 224 for speech, 128 for classify, and for embed the model's own up to 512"
    parser.add_argument("--length", type=int, help=f"in tokens; default: {lengths}")
    arguments = vars(parser.parse_args())
    if arguments["length"] is not None and arguments["length"] < 16:
        parser.error("--length must be 16 or more")
    arguments["weights"] = arguments["weights"] or ("float32" if arguments["kind"] == "embed" else "int8")
    arguments["folder"].mkdir(parents=True, exist_ok=True)
    KINDS[arguments.pop("kind")](Job(**arguments))


if __name__ == "__main__":
    main()
