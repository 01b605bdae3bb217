"""Exports tiny language and speech models with seeded weights, and records the answers of LiteRT and PyTorch.

cargo xtask python tools/requirements.txt -m tests.language.generate [NAME...]

qwen, gemma  Bundles as the exporter writes them, with a tokenizer.json and with a SentencePiece model
bert         An embedder with a vector for each token, and a classifier with its vocabulary and labels packed
words        A word-vector classifier with its list of words packed
whisper      A speech model with a window of one second
"""

import io
import json
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path
from typing import Any

import flatbuffers
import litert_lm_builder
import numpy as np
import sentencepiece
import soundfile
import torch
import transformers
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from litert_lm_builder import litertlm_header_schema_py_generated as bundle_schema
from tokenizers import Tokenizer

from tools import export

HERE = Path(__file__).parent
TOKENIZERS = HERE / "../../plugin/text/tests/fixtures"
SWEEP = HERE / "../../plugin/audio/tests/fixtures/sweep.flac"
CONTEXT, REPLY_TOKENS, LENGTH = 128, 12, 16
SMALL = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
DECODER = SMALL | {"num_key_value_heads": 2, "head_dim": 8, "initializer_range": 0.3, "tie_word_embeddings": False}
# Each is sent after the replies to those before it.
CONVERSATIONS = [
    ["Hi"],
    ["What is the capital of France?", "And the river?"],
    ["Le café à Zürich, 東京 🙂"],
    ["The quick brown fox jumps over the lazy dog. " * 3],
]
TEXTS = ["", "The dog doesn't mind.", "Café à Zürich", "東京は日本", "the fox and the river " * 20]

CHATML = (
    "{% for message in messages %}<|im_start|>{{ message.role }}\n{{ message.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def seeded(model_class: Any, config: Any) -> Any:
    torch.manual_seed(0)
    return model_class(config).eval()


def write_answers(name: str, answers: Any) -> None:
    (HERE / f"{name}.json").write_text(json.dumps(answers, ensure_ascii=False) + "\n", encoding="utf-8")


def model_of(bundle: bytes) -> bytes:
    sections = bundle_schema.LiteRTLMMetaData.GetRootAs(bundle, 32).SectionMetadata()
    listed = [sections.Objects(index) for index in range(sections.ObjectsLength())]
    model = next(section for section in listed if section.DataType() == bundle_schema.AnySectionDataType.TFLiteModel)
    return bundle[model.BeginOffset() : model.EndOffset()]


def greedy(model: bytes, prompt: list[int], stop: int) -> list[int]:
    """LiteRT's reply, from a fresh cache and one token at a time."""
    decode = Interpreter(model_content=model, num_threads=1).get_signature_runner("decode")
    details = decode.get_input_details()
    cache = {name: np.zeros(details[name]["shape"], np.float32) for name in details if name.startswith("kv_cache")}
    tokens = list(prompt)
    for position in range(len(prompt) + REPLY_TOKENS - 1):
        mask = np.where(np.arange(CONTEXT) <= position, 0, -np.inf).astype(np.float32).reshape(1, 1, 1, -1)
        token, place = np.array([[tokens[position]]], np.int32), np.array([position], np.int32)
        cache = decode(tokens=token, input_pos=place, mask=mask, **cache)
        logits = cache.pop("logits").ravel()
        if position + 1 == len(tokens):
            second, first = np.sort(logits)[-2:]
            assert first - second > 0.002, "a near tie would let correct runtimes differ: change the seed"
            if logits.argmax() == stop:
                break
            tokens.append(int(logits.argmax()))
    return tokens[len(prompt) :]


def record_chats(name: str, encode: Any, decode: Any, stop: int) -> None:
    model, answers = model_of((HERE / f"{name}.litertlm").read_bytes()), []
    for conversation in CONVERSATIONS:
        messages, turns = [], []
        for text in conversation:
            messages.append({"role": "user", "content": text})
            prompt = encode(messages)
            tokens = greedy(model, prompt, stop)
            messages.append({"role": "assistant", "content": decode(tokens)})
            turns.append({"prompt": text, "prompt_tokens": len(prompt), "tokens": tokens, "text": decode(tokens)})
        answers.append(turns)
    write_answers(name, answers)


def byte_tokenizer(**options: Any) -> Any:
    backend = Tokenizer.from_file(str(TOKENIZERS / "bytes.json"))
    backend.no_padding()
    backend.no_truncation()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **options)


def qwen(scratch: Path) -> None:
    tokenizer = byte_tokenizer(eos_token="<|im_end|>", chat_template=CHATML)
    config = transformers.Qwen3Config(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **DECODER)
    seeded(transformers.Qwen3ForCausalLM, config).save_pretrained(scratch)
    tokenizer.save_pretrained(scratch)
    export.chat(export.Job(str(scratch), scratch, "float32", CONTEXT))
    shutil.copy(scratch / "model.litertlm", HERE / "qwen.litertlm")

    def encode(messages: Any) -> Any:
        return tokenizer.apply_chat_template(messages, add_generation_prompt=True, return_dict=False)

    record_chats("qwen", encode, lambda ids: tokenizer.decode(ids, skip_special_tokens=True), tokenizer.eos_token_id)


def gemma(scratch: Path) -> None:
    """With a sliding window, and bundled in the older way, with a prefix and a suffix for each role."""
    pieces = sentencepiece.SentencePieceProcessor(model_file=str(TOKENIZERS / "bpe.model"))
    layers = {"layer_types": ["sliding_attention", "full_attention"], "sliding_window": 16}
    config = transformers.Gemma3TextConfig(vocab_size=len(pieces), query_pre_attn_scalar=8, **layers, **DECODER)
    seeded(transformers.Gemma3ForCausalLM, config).save_pretrained(scratch)
    byte_tokenizer(eos_token="<|im_end|>", chat_template=CHATML).save_pretrained(scratch)
    export.chat(export.Job(str(scratch), scratch, "float32", CONTEXT))
    (scratch / "model.tflite").write_bytes(model_of((scratch / "model.litertlm").read_bytes()))
    affixes = " ".join(rf'{role} {{ prefix: "<turn>{role}\n" suffix: "<end>\n" }}' for role in ("user", "model"))
    marks = 'start_token { token_str: "<s>" } stop_tokens { token_str: "<end>" }'
    (scratch / "metadata.pbtext").write_text(f"{marks} prompt_templates {{ {affixes} }}")
    builder = litert_lm_builder.LitertLmFileBuilder()
    builder.add_llm_metadata(str(scratch / "metadata.pbtext"))
    builder.add_sentencepiece_tokenizer(str(TOKENIZERS / "bpe.model"))
    builder.add_tflite_model(str(scratch / "model.tflite"), litert_lm_builder.TfLiteModelType.PREFILL_DECODE)
    with (HERE / "gemma.litertlm").open("wb") as file:
        builder.build(file)

    def encode(messages: Any) -> Any:
        roles = {"user": "user", "assistant": "model"}
        turns = "".join(f"<turn>{roles[message['role']]}\n{message['content']}<end>\n" for message in messages)
        return pieces.encode(turns + "<turn>model\n", add_bos=True)

    def decode(ids: list[int]) -> Any:
        return pieces.decode([token for token in ids if token != pieces.unk_id()])

    record_chats("gemma", encode, decode, pieces.piece_to_id("<end>"))


def pack(model: bytes, tag: int, vocabulary: str, labels: str, delimiter: str | None = None) -> bytes:
    """Adds metadata with a tokenizer and labels. Numbers are the fields' positions in TFLite's metadata schema."""
    builder = flatbuffers.Builder()

    def build(node: Any) -> int:
        if isinstance(node, str):
            return int(builder.CreateString(node))
        if isinstance(node, list):
            items = [build(item) for item in node]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return int(builder.EndVector())
        children = {field: build(child) for field, child in node.items() if not isinstance(child, int)}
        builder.StartObject(8)
        for field, child in node.items():
            add = builder.PrependUOffsetTRelativeSlot if field in children else builder.PrependUint8Slot
            add(field, children.get(field, child), 0)
        return int(builder.EndObject())

    files = [{0: "vocab.txt"}]
    units = [{0: tag, 1: {0: files} if delimiter is None else {0: delimiter, 1: files}}]
    tokenizer = {5: units} if delimiter is None else {2: [{4: units}]}
    builder.Finish(build({3: [tokenizer | {3: [{6: [{0: "labels.txt", 2: 2}]}]}]}), b"M001")
    parsed = schema.ModelT.InitFromPackedBuf(model)
    parsed.buffers.append(schema.BufferT(data=np.frombuffer(builder.Output(), np.uint8)))
    parsed.metadata = [schema.MetadataT(name="TFLITE_METADATA", buffer=len(parsed.buffers) - 1)]
    builder = flatbuffers.Builder()
    builder.Finish(parsed.Pack(builder), b"TFL3")
    file = io.BytesIO(builder.Output())
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo("vocab.txt"), vocabulary)
        archive.writestr(zipfile.ZipInfo("labels.txt"), labels)
    return file.getvalue()


def run_lite(model: bytes, **inputs: Any) -> Any:
    interpreter = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    (output,) = interpreter.get_signature_runner()(**{k: np.array(v, np.int32) for k, v in inputs.items()}).values()
    return output[0]


def bert(scratch: Path) -> None:
    vocabulary = (TOKENIZERS / "uncased.txt").read_text(encoding="utf-8")
    tokenizer = transformers.BertTokenizer({token: number for number, token in enumerate(vocabulary.splitlines())})
    labels = dict(enumerate(["sad", "calm", "glad"]))
    sizes = SMALL | {"num_hidden_layers": 1, "max_position_embeddings": LENGTH, "initializer_range": 0.3}
    config = transformers.BertConfig(vocab_size=len(tokenizer), id2label=labels, **sizes)
    seeded(transformers.BertForSequenceClassification, config).save_pretrained(scratch)
    tokenizer.save_pretrained(scratch)
    job = export.Job(str(scratch), scratch / "out", "float32", LENGTH)
    job.folder.mkdir()
    export.embed(job)
    embedder = (job.folder / "model.tflite").read_bytes()
    export.classify(job)
    classifier = pack((job.folder / "model.tflite").read_bytes(), 4, vocabulary, "\n".join(labels.values()))
    (HERE / "embedder.tflite").write_bytes(embedder)
    (HERE / "classifier.tflite").write_bytes(classifier)

    def case(*texts: str) -> dict[str, Any]:
        inputs = tokenizer(*([text] for text in texts), padding="max_length", truncation=True, max_length=LENGTH)
        mean = run_lite(embedder, **inputs)[np.array(inputs.attention_mask[0], bool)].mean(axis=0)
        embedding, logits = mean / np.linalg.norm(mean), run_lite(classifier, **inputs)
        return {"texts": texts, "embedding": embedding.tolist(), "logits": logits.tolist()}

    write_answers("bert", [case(text) for text in TEXTS] + [case(TEXTS[1], TEXTS[-1])])


def words(scratch: Path) -> None:
    """The tokens are worked out by hand, from the rules of TensorFlow Lite's task library."""
    listed = ["<PAD>", "<START>", "<UNKNOWN>", "a", "good", "film", "isn't", "caf"]
    torch.manual_seed(0)
    table = torch.nn.Embedding(len(listed), 2)
    signature = (lambda x: {"scores": table(x).mean(1).softmax(1)}, {"x": torch.zeros(1, 8, dtype=torch.int32)})
    export.convert(export.Job("", scratch, "float32"), table, serving_default=signature)
    vocabulary = "".join(f"{word} {number}\n" for number, word in enumerate(listed))
    model = pack((scratch / "model.tflite").read_bytes(), 6, vocabulary, "bad\ngood", r"[^\w\']+")
    (HERE / "words.tflite").write_bytes(model)
    cases = {"A good film, isn't it?": [1, 2, 4, 5, 6, 2, 0, 0], "café": [1, 7] + [0] * 6, "a " * 20: [1] + [3] * 7}
    write_answers(
        "words", [{"texts": [text], "logits": run_lite(model, x=[ids]).tolist()} for text, ids in cases.items()]
    )


def whisper(scratch: Path) -> None:
    tasks = ["startoftranscript", "en", "de", "translate", "transcribe", "nospeech", "notimestamps"]
    # Only printable tokens are kept, so that the text shows each one. Whisper's special tokens follow them.
    backend = json.loads((TOKENIZERS / "bytes.json").read_text(encoding="utf-8"))
    kept = [token for token in backend["model"]["vocab"] if token.replace("Ġ", "").isascii() and "<|" not in token]
    backend["model"]["merges"] = [pair for pair in backend["model"]["merges"] if "".join(pair) in kept]
    backend["model"]["vocab"] = {token: number for number, token in enumerate(kept)}
    backend |= {"added_tokens": [], "padding": None, "truncation": None}
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer.from_str(json.dumps(backend)))
    tokenizer.add_tokens([f"<|{name}|>" for name in ["endoftext", *tasks]], special_tokens=True)
    end, start, english, german, _, transcribe, _, no_timestamps = range(len(kept), len(tokenizer))
    stack = {"layers": 1, "attention_heads": 2, "ffn_dim": 32}
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in stack.items()}
    marks = {"pad_token_id": end, "bos_token_id": end, "eos_token_id": end, "decoder_start_token_id": start}
    config = transformers.WhisperConfig(
        vocab_size=len(tokenizer),
        d_model=16,
        max_source_positions=50,
        max_target_positions=32,
        init_std=0.5,
        **sizes,
        **marks,
    )
    model = seeded(transformers.WhisperForConditionalGeneration, config)
    model.save_pretrained(scratch)
    tokenizer.save_pretrained(scratch)
    job = export.Job(str(scratch), scratch / "out", "float32")
    job.folder.mkdir()
    export.speech(job)
    shutil.copy(job.folder / "model.tflite", HERE / "whisper.tflite")
    shutil.copy(job.folder / "tokenizer.json", HERE / "whisper_tokenizer.json")

    # A fifth of the window, which is too short to be cut again when the cache fills.
    samples = soundfile.read(SWEEP, dtype="float32")[0][:3200]
    mel = transformers.WhisperFeatureExtractor(chunk_length=1)(samples, sampling_rate=16000, return_tensors="pt")
    suppressed = [tokenizer.encode(symbol)[0] for symbol in [*'"#()*+/:;<=>@[\\]^_`{|}~', " ♪"]]
    suppressed += list(range(end + 1, len(tokenizer)))

    def transcribe_in(language: int) -> Any:
        tokens = [start, language, transcribe, no_timestamps]
        while len(tokens) <= 16 and tokens[-1] != end:
            logits = model(mel.input_features, decoder_input_ids=torch.tensor([tokens])).logits[0, -1].detach()
            logits[suppressed + ([end] if len(tokens) == 4 else [])] = -torch.inf
            tokens.append(int(logits.argmax()))
        return tokenizer.decode(tokens, skip_special_tokens=True)

    first = model(mel.input_features, decoder_input_ids=torch.tensor([[start]])).logits[0, 0]
    heard = "en" if first[english] > first[german] else "de"
    write_answers("whisper", {"en": transcribe_in(english), "de": transcribe_in(german), "heard": heard})


# The last two patch transformers.
MAKERS = {maker.__name__: maker for maker in (bert, words, whisper, qwen, gemma)}

if __name__ == "__main__":
    for name in sys.argv[1:] or MAKERS:
        with tempfile.TemporaryDirectory() as folder:
            MAKERS[name](Path(folder))
