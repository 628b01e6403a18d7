"""A Llama that is made in a moment, for the checks that have a library load what we write."""

from typing import Any

import torch
from transformers import AutoModelForCausalLM, LlamaConfig


def small_llama(seed: int, tied: bool = False) -> Any:
    torch.manual_seed(seed)
    config = LlamaConfig(
        vocab_size=96,
        hidden_size=32,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        tie_word_embeddings=tied,
    )
    return AutoModelForCausalLM.from_config(config).eval()


def logits(model: Any) -> torch.Tensor:
    with torch.no_grad():
        return model(torch.tensor([[1, 50, 35, 82, 49, 14]])).logits
