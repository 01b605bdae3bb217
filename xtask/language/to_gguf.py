"""`to_gguf.py SOURCE FILE` writes a Hugging Face model of Llama's architecture for llama-bench.

That feeds random tokens, so the file has no tokenizer and is good only for timing.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 (it gives NumPy its bfloat16)
import numpy as np
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file


def main() -> None:
    source, file = sys.argv[1:]
    patterns = ["config.json", "model*.safetensors"]
    folder = Path(source if Path(source).is_dir() else snapshot_download(source, allow_patterns=patterns))
    config = json.loads((folder / "config.json").read_text())
    if config["model_type"] != "llama":
        raise SystemExit(f"{source} has the architecture {config['model_type']}, not llama")
    writer, heads = gguf.GGUFWriter(file, "llama"), config["num_attention_heads"]
    depth = config.get("head_dim") or config["hidden_size"] // heads
    writer.add_tokenizer_model("none")
    writer.add_vocab_size(config["vocab_size"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads)
    writer.add_head_count_kv(config.get("num_key_value_heads", heads))
    writer.add_key_length(depth)
    writer.add_value_length(depth)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for part in sorted(folder.glob(patterns[1])):
        for name, values in load_file(part).items():
            dtype = np.float16 if values.ndim > 1 else np.float32
            writer.add_tensor(names.get_name(name, try_suffixes=[".weight", ".bias"]), values.astype(dtype))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main()
