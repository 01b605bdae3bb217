"""`litert_lm_side.py BUNDLE THREADS CACHE PROMPT TOKENS` prints LiteRT-LM's two speeds and time to the first token.

The prompt has been through the chat template already, because LiteRT-LM fails on templates that expect a string.
The speeds are its own counters'. The time leaves out the start of Python and the import of the library.
"""

import json
import sys
import time

import litert_lm


def main() -> None:
    bundle, threads, cache, prompt, tokens = sys.argv[1:]
    backend, greedy = litert_lm.Backend.CPU(thread_count=int(threads)), litert_lm.SamplerConfig(top_k=1)
    start = time.perf_counter()
    with (
        litert_lm.Engine(bundle, backend, cache_dir=cache, enable_benchmark=True) as engine,
        engine.create_session(
            apply_prompt_template=False, sampler_config=greedy, max_output_tokens=int(tokens)
        ) as chat,
    ):
        chat.run_prefill([prompt])
        arrivals = [time.perf_counter() - start for _ in chat.run_decode_async()]
        counters = chat.get_benchmark_info()
        print(
            json.dumps([counters.last_prefill_tokens_per_second, counters.last_decode_tokens_per_second, arrivals[0]])
        )


if __name__ == "__main__":
    main()
