"""`render.py SOURCE MESSAGE` prints the prompt that a Hugging Face model's chat template makes of a user's message."""

import sys

from transformers import AutoTokenizer

if __name__ == "__main__":
    source, message = sys.argv[1:]
    tokenizer, messages = AutoTokenizer.from_pretrained(source), [{"role": "user", "content": message}]
    print(tokenizer.apply_chat_template(messages, add_generation_prompt=True, tokenize=False), end="")
