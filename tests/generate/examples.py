"""Writes the tiny models that the examples' tests run: python -m generate.examples jvm/examples."""

import json
import shutil
import sys
from pathlib import Path

import onnx
import torch
from onnx import TensorProto, helper
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM

PROMPT = "Grüße, 世界 🙂"


def byte_tokenizer() -> Tokenizer:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({symbol: id_ for id_, symbol in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return tokenizer


def write_llama(folder: Path, dtype: torch.dtype, tied: bool, shard_size: str, ends: bool) -> None:
    """With `ends`, the model's end token is one that it generates on the way."""
    shutil.rmtree(folder, ignore_errors=True)
    torch.manual_seed(1)
    config = LlamaConfig(
        vocab_size=256,
        hidden_size=24,
        intermediate_size=40,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=8,
        initializer_range=0.5,
        rope_parameters={"rope_type": "default", "rope_theta": 500.0},
        tie_word_embeddings=tied,
        bos_token_id=None,
        eos_token_id=None,
    )
    model = LlamaForCausalLM(config)
    for name, parameter in model.named_parameters():
        if "norm" in name:
            parameter.data.uniform_(0.5, 1.5)
    tokenizer = byte_tokenizer()
    prompt = torch.tensor([tokenizer.encode(PROMPT).ids])

    def saved() -> LlamaForCausalLM:
        model.to(dtype).save_pretrained(folder, max_shard_size=shard_size)
        (folder / "generation_config.json").unlink()
        return LlamaForCausalLM.from_pretrained(folder, dtype=torch.float32)

    def continuation() -> list[int]:
        output = saved().generate(prompt, max_new_tokens=32, do_sample=False)
        return [int(token) for token in output[0, prompt.shape[1] :]]

    if ends:
        model.config.eos_token_id = [continuation()[20]]
    ids = continuation()
    expected = {
        "prompt": PROMPT,
        "prompt_ids": prompt[0].tolist(),
        "logits": [round(logit, 6) for logit in saved()(prompt).logits[0, -1].tolist()],
        "ids": ids,
        "text": tokenizer.decode(ids),
    }
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


def write_projection(file: Path) -> None:
    """y = x @ weight, where the weight is an input, so that the caller owns its memory."""
    shapes = {"x": ["batch", "rows"], "weight": ["rows", "columns"], "y": ["batch", "columns"]}
    x, weight, y = (
        helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()
    )
    node = helper.make_node("MatMul", ["x", "weight"], ["y"])
    graph = helper.make_graph([node], "projection", [x, weight], [y])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.checker.check_model(model)
    file.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(model, file)


def main(examples: Path) -> None:
    llamas = examples / "llama/src/test/models"
    write_llama(llamas / "bf16-tied-sharded", torch.bfloat16, True, "16KB", ends=False)
    write_llama(llamas / "f16-untied", torch.float16, False, "1GB", ends=True)
    write_projection(examples / "handoff/src/test/models/projection.onnx")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
