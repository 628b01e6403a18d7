"""Has each library load a folder that `tensormap convert` wrote, and compares its outputs.

Usage: model_folders.py TENSORMAP

The models are tiny and are made here. Nothing is downloaded.
"""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path
from typing import Any

import torch
from diffusers import DDPMPipeline, DDPMScheduler, UNet2DModel
from peft import LoraConfig, PeftModel, get_peft_model
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from small_models import logits, small_llama
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    BertConfig,
    BertModel,
    BertTokenizer,
)

TENSORMAP = sys.argv.pop(1)
SHARDED = ["--shard-size", "20KB"]
WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "true", "weights", "of", "any", "model"]


def small_tokenizer() -> Any:
    return BertTokenizer(vocab={word: number for number, word in enumerate(WORDS)})


class ModelFolders(unittest.TestCase):
    def setUp(self) -> None:
        folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.source = folder / "source"
        self.target = folder / "target"

    def convert(self, source: Path, target: Path, *flags: str) -> None:
        command = [TENSORMAP, "convert", str(source), str(target), *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def test_transformers(self) -> None:
        small_llama(1).save_pretrained(self.source)
        tokenizer = small_tokenizer()
        tokenizer.chat_template = {"default": "{{ messages[0].content }}", "terse": "true"}
        tokenizer.save_pretrained(self.source)
        self.convert(self.source, self.target, "--cast", "bf16", *SHARDED)

        loaded = AutoModelForCausalLM.from_pretrained(self.target)
        expected = AutoModelForCausalLM.from_pretrained(self.source, dtype=torch.bfloat16)
        self.assertTrue(torch.equal(logits(loaded), logits(expected)))
        copied = AutoTokenizer.from_pretrained(self.target)
        self.assertEqual(copied.chat_template, tokenizer.chat_template)
        self.assertEqual(copied.encode("true weights"), tokenizer.encode("true weights"))

    def test_transformers_with_weights_that_the_config_names(self) -> None:
        model = small_llama(1)
        model.save_pretrained(self.source)
        (self.source / "model.safetensors").rename(self.source / "other.safetensors")
        config = self.source / "config.json"
        named = '{"transformers_weights": "other.safetensors",'
        config.write_text(config.read_text().replace("{", named, 1))
        self.convert(self.source, self.target)
        for folder in self.source, self.target:
            loaded = AutoModelForCausalLM.from_pretrained(folder)
            self.assertTrue(torch.equal(logits(loaded), logits(model)))

    def test_peft(self) -> None:
        lora = LoraConfig(r=2, target_modules=["q_proj"], init_lora_weights=False)
        adapted = get_peft_model(small_llama(1), lora).eval()
        adapted.save_pretrained(self.source, safe_serialization=False)
        self.convert(self.source, self.target)

        self.assertFalse((self.target / "adapter_model.bin").exists())
        loaded = PeftModel.from_pretrained(small_llama(1), self.target)
        self.assertTrue(torch.equal(logits(loaded), logits(adapted)))
        self.assertFalse(torch.equal(logits(loaded), logits(small_llama(1))))

    def test_diffusers(self) -> None:
        torch.manual_seed(2)
        unet = UNet2DModel(
            sample_size=8,
            block_out_channels=(8, 8),
            norm_num_groups=4,
            layers_per_block=1,
            down_block_types=("DownBlock2D", "DownBlock2D"),
            up_block_types=("UpBlock2D", "UpBlock2D"),
        )
        pipeline = DDPMPipeline(unet, DDPMScheduler())
        pipeline.save_pretrained(self.source, safe_serialization=False)
        shutil.copytree(self.source, self.target, ignore=shutil.ignore_patterns("unet"))
        self.convert(self.source / "unet", self.target / "unet", *SHARDED)

        def picture(model: Any) -> torch.Tensor:
            generator = torch.Generator().manual_seed(3)
            images = model(generator=generator, num_inference_steps=2, output_type="np").images
            return torch.from_numpy(images)

        loaded = DDPMPipeline.from_pretrained(self.target, use_safetensors=True)
        torch.testing.assert_close(loaded.unet.state_dict(), unet.state_dict(), rtol=0, atol=0)
        # Convolutions on mapped weights round differently, as they do on diffusers' own shards.
        torch.testing.assert_close(picture(loaded), picture(pipeline), rtol=0, atol=1e-4)

    def test_sentence_transformers(self) -> None:
        torch.manual_seed(4)
        bert = self.source.with_name("bert")
        config = BertConfig(
            vocab_size=len(WORDS),
            hidden_size=32,
            intermediate_size=32,
            num_hidden_layers=1,
            num_attention_heads=2,
        )
        BertModel(config).save_pretrained(bert)
        small_tokenizer().save_pretrained(bert)
        layers = [modules.Transformer(str(bert)), modules.Pooling(32, "max"), modules.Dense(32, 4)]
        embedder = SentenceTransformer(modules=layers, device="cpu")
        embedder.save(str(self.source), create_model_card=False)
        self.convert(self.source, self.target, *SHARDED)

        sentences = ["true weights", "of any model"]
        loaded = SentenceTransformer(str(self.target), device="cpu")
        self.assertEqual(loaded.encode(sentences).tolist(), embedder.encode(sentences).tolist())

        self.convert(self.target, self.target, "--cast", "f16", "--overwrite")
        halved = SentenceTransformer(str(self.target), device="cpu").encode(sentences)
        self.assertLess(abs(halved - embedder.encode(sentences)).max(), 0.01)


if __name__ == "__main__":
    unittest.main()
