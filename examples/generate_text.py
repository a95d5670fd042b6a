"""Generates text with Hugging Face's SmolLM2-135M under torch.compile, and checks the tokens against eager PyTorch's.

usage: generate_text.py [MODEL_NAME_OR_FOLDER]

The prompt is one graph and each further token another, which writes the cache of keys and values in place.
"""

import sys
import time
from collections.abc import Callable
from typing import Any

import torch
import transformers

NEW_TOKENS = 32


@torch.no_grad()
def generate(model: Any, forward: Callable[..., Any], prompt: torch.Tensor, count: int) -> list[int]:
    config = model.config
    cache = transformers.StaticCache(config, max_cache_len=prompt.shape[1] + count)
    cache.early_initialization(1, config.num_key_value_heads, config.head_dim, model.dtype, model.device)
    tokens, step = [], prompt
    for _ in range(count):
        step = forward(step, past_key_values=cache, use_cache=True, logits_to_keep=1).logits.argmax(-1)
        tokens.append(step)
    return torch.cat(tokens).flatten().tolist()


def compiled(model: Any) -> Callable[..., Any]:
    return torch.compile(model, backend="isaac", fullgraph=True, dynamic=False, options={"fallback": False})


def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("This example needs a GPU.")
    name = sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct"
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    # In 16 bits, near ties between two tokens would be settled by the order of rounding.
    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).cuda().eval()
    chat = [{"role": "user", "content": "What does a compiler do?"}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")["input_ids"].cuda()

    results = []
    for label, forward in [("eager", model), ("isaac", compiled(model))]:
        generate(model, forward, prompt, NEW_TOKENS)
        start = time.perf_counter()
        results.append(generate(model, forward, prompt, NEW_TOKENS))
        print(f"{label}: {NEW_TOKENS / (time.perf_counter() - start):.0f} tokens a second")
    print(tokenizer.decode(results[1]))
    assert results[0] == results[1]
    print("Every token matches eager's.")


if __name__ == "__main__":
    main()
