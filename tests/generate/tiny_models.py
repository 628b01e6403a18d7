"""A tiny model of each architecture that converts to GGUF, with each kind of tokenizer and rope."""

import io
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sentencepiece
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

TEXT = (
    "The weather's fine: 12345 + 67 = 12412, isn't it?\n\n\tdef area(r):\n\t\treturn 3.14159 * r**2"
    "   # Grüße aus 東京 🙂👩‍🔬, said theTailor.  \r\nWE'LL rest there/then 2024 times."
)
CHAT_TEMPLATE = "{% for message in messages %}<s>{{ message['content'] }}</s>{% endfor %}"

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+"
_REST = r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_PATTERNS = {
    "llama-bpe": rf"{_WORDS}|\p{{N}}{{1,3}}|{_REST}",
    "dbrx": rf"{_WORDS}|\p{{N}}{{1,3}}|{_REST}",
    "qwen2": rf"{_WORDS}|\p{{N}}|{_REST}",
    "tekken": rf"[^\r\n\p{{L}}\p{{N}}]?{_UPPER}*{_LOWER}+|[^\r\n\p{{L}}\p{{N}}]?{_UPPER}+{_LOWER}*"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+",
}
_TOKENS = 352
_ROWS = 360


def _write_byte_level(folder: Path, splitting: str) -> None:
    """It is trained on uncut text, so that the wrong splitting gives other tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = splitters.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=_TOKENS,
        special_tokens=["<s>", "</s>"],
        initial_alphabet=splitters.ByteLevel.alphabet(),
        max_token_length=5,
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT, "12345 12412 2024"], trainer)
    tokenizer.add_tokens(["<think>"])
    steps: list[Any] = [splitters.Digits(individual_digits=True)] if splitting == "smollm" else []
    if splitting in _PATTERNS:
        steps.append(splitters.Split(Regex(_PATTERNS[splitting]), "isolated"))
    steps.append(splitters.ByteLevel(add_prefix_space=False, use_regex=splitting not in _PATTERNS))
    tokenizer.pre_tokenizer = splitters.Sequence(steps)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.ByteLevel()
    if splitting == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if splitting in ("llama-bpe", "tekken"):
        tokenizer.model.ignore_merges = True
        template = processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", 0)])
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), template])
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    # transformers gives a Qwen2 model another token for each of these roles that is not stated.
    roles = {"unk_token": None, "pad_token": "</s>"}
    _write_settings(folder, {"tokenizer_class": "PreTrainedTokenizerFast", **roles})


def _write_sentencepiece(folder: Path, form: str) -> None:
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(TEXT.replace("🙂", "").splitlines()),
        model_writer=model,
        model_type="bpe",
        vocab_size=_TOKENS + 4,
        byte_fallback=True,
        split_digits=True,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        minloglevel=2,
    )
    (folder / "tokenizer.model").write_bytes(model.getvalue())
    settings = {"tokenizer_class": "LlamaTokenizer", "unk_token": "<unk>", "add_bos_token": True}
    _write_settings(folder, settings)
    if form == "tokenizer.model":
        return
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    if form == "normalizer":
        tokenizer.pre_tokenizer = None
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    if form == "normalizer":
        (folder / "tokenizer.model").unlink()


def _write_settings(folder: Path, own: dict[str, Any]) -> None:
    settings = {"bos_token": "<s>", "eos_token": "</s>", "chat_template": CHAT_TEMPLATE, **own}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings, indent=1) + "\n")


@dataclass(frozen=True)
class TinyModel:
    name: str
    model_type: str
    write_tokenizer: Callable[[Path, str], None]
    # llama.cpp's name for the splitting, or the form of a SentencePiece tokenizer.
    tokenizer: str
    settings: dict[str, Any]
    is_fixture: bool = True

    def write(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        self.write_tokenizer(folder, self.tokenizer)
        sizes = {
            "vocab_size": _ROWS,
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "max_position_embeddings": 512,
        }
        config = transformers.AutoConfig.for_model(self.model_type, **sizes | self.settings)
        model = transformers.AutoModelForCausalLM.from_config(config)
        torch.manual_seed(0)
        for name, parameter in model.named_parameters():
            # Large enough for positions, biases and norms all to show in the logits.
            torch.nn.init.normal_(parameter, mean=1.0 if "norm" in name else 0.0, std=0.25)
        model.to(torch.bfloat16).save_pretrained(folder)
        (folder / "generation_config.json").unlink()


def _rope(kind: str, **parameters: float) -> dict[str, Any]:
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 5000.0, **parameters}}


_LLAMA3 = _rope(
    "llama3",
    factor=8.0,
    low_freq_factor=1.0,
    high_freq_factor=4.0,
    original_max_position_embeddings=64,
)
_YARN = _rope("yarn", factor=4.0, original_max_position_embeddings=128)
_TIED = {"tie_word_embeddings": True}
_BIASES = {"attention_bias": True, "mlp_bias": True}

MODELS = [
    TinyModel(
        "llama3", "llama", _write_byte_level, "llama-bpe", _LLAMA3 | _TIED | {"head_dim": 16}
    ),
    TinyModel("llama-biases", "llama", _write_sentencepiece, "tokenizer.model", _BIASES),
    TinyModel("mistral", "mistral", _write_sentencepiece, "metaspace", _rope("linear", factor=2.0)),
    TinyModel("qwen2", "qwen2", _write_byte_level, "qwen2", _YARN),
    TinyModel("qwen3", "qwen3", _write_byte_level, "qwen2", _TIED | {"head_dim": 16}),
    TinyModel("llama2", "llama", _write_sentencepiece, "normalizer", {}, is_fixture=False),
    TinyModel("nemo", "mistral", _write_byte_level, "tekken", {"head_dim": 16}, is_fixture=False),
    TinyModel("smollm", "llama", _write_byte_level, "smollm", _TIED, is_fixture=False),
    TinyModel("gpt-2", "llama", _write_byte_level, "gpt-2", _YARN, is_fixture=False),
    TinyModel("dbrx", "llama", _write_byte_level, "dbrx", {}, is_fixture=False),
]
