"""Has transformers load what `tensormap convert` writes, and compares the logits with the source's.

Usage: from_pretrained.py TENSORMAP VERSION

VERSION is how the version of the transformers on the path must begin.
"""

import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import numpy
import safetensors.torch
import torch
import transformers
from small_models import logits, small_llama
from transformers import AutoModelForCausalLM

TENSORMAP = sys.argv.pop(1)
VERSION = sys.argv.pop(1)
QUANTIZED = Path(__file__).parent.parent / "quantized"
SHARDED = ["--shard-size", "20KB"]


class FromPretrained(unittest.TestCase):
    def setUp(self):
        self.assertTrue(transformers.__version__.startswith(VERSION), transformers.__version__)
        self.sources = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def convert(self, source, name, *flags):
        command = [TENSORMAP, "convert", source, self.folder / name, "--overwrite", *flags]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

    def pickled(self, model):
        """A state dict in which tied weights have both their names."""
        path = self.sources / "pytorch_model.bin"
        torch.save(model.state_dict(), path)
        return path

    def assert_loads_as(self, model, variant=None):
        model.config.save_pretrained(self.folder)
        loaded, report = AutoModelForCausalLM.from_pretrained(
            self.folder, variant=variant, use_safetensors=True, output_loading_info=True
        )
        self.assertFalse(any(report.values()), report)
        self.assertTrue(torch.equal(logits(loaded), logits(model)))
        return loaded

    def assert_sharded(self, pattern):
        self.assertGreater(len(list(self.folder.glob(pattern))), 2)

    def test_one_file(self):
        model = small_llama(1)
        self.convert(self.pickled(model), "model.safetensors")
        self.assert_loads_as(model)

    def test_one_file_with_metadata(self):
        model = small_llama(2)
        source = self.sources / "source.safetensors"
        safetensors.torch.save_file(model.state_dict(), source, metadata={"step": "7"})
        self.convert(source, "model.safetensors")
        self.assert_loads_as(model)

    def test_shards(self):
        model = small_llama(3)
        self.convert(self.pickled(model), "model.safetensors", *SHARDED)
        self.assert_sharded("model-*.safetensors")
        self.assert_loads_as(model)

    def test_a_variant_beside_the_default(self):
        default = small_llama(4)
        self.convert(self.pickled(default), "model.safetensors", *SHARDED)
        for seed, flags in enumerate([[], SHARDED], start=5):
            variant = small_llama(seed)
            self.convert(self.pickled(variant), "model.ema.safetensors", *flags)
            self.assert_loads_as(variant, "ema")
            self.assert_loads_as(default)
        self.assert_sharded("model.ema-*.safetensors")

    def test_replacing_a_variant_that_transformers_saved(self):
        small_llama(7).save_pretrained(self.folder, variant="ema", max_shard_size="40KB")
        model = small_llama(8)
        self.convert(self.pickled(model), "model.ema.safetensors", *SHARDED)
        self.assert_loads_as(model, "ema")

    def test_tied_weights_under_one_name_or_both(self):
        model = small_llama(9, tied=True)
        model.save_pretrained(self.sources / "saved")
        for source in [self.sources / "saved", self.pickled(model)]:
            for flags in [[], SHARDED]:
                with self.subTest(source=source.name, flags=flags):
                    self.convert(source, "model.safetensors", *flags)
                    loaded = self.assert_loads_as(model)
                    self.assertIs(loaded.lm_head.weight, loaded.model.embed_tokens.weight)

    def assert_folder_loads(self, expected, dtype):
        """As it is: the conversion has brought the config."""
        loaded, report = AutoModelForCausalLM.from_pretrained(
            self.folder, dtype="auto", output_loading_info=True
        )
        self.assertFalse(any(report.values()), report)
        self.assertEqual(loaded.dtype, dtype)
        self.assertEqual(loaded.state_dict().keys(), expected.keys())
        for name, weight in loaded.state_dict().items():
            self.assertTrue(torch.equal(weight, expected[name].to(dtype)), name)

    def test_a_folder_with_a_cast_and_a_prefix(self):
        model = small_llama(10)
        model.save_pretrained(self.sources)
        (self.sources / "model.safetensors").unlink()
        torch.save({"state_dict": model.state_dict()}, self.sources / "last.ckpt")
        self.convert(self.sources, "", "--cast", "bf16", "--drop-prefix", "state_dict.", *SHARDED)
        self.assert_sharded("model-*.safetensors")
        self.assert_folder_loads(model.state_dict(), torch.bfloat16)

    def test_a_folder_that_is_dequantised(self):
        for name in ["ct-llama", "fp8-llama", "gptq-llama", "mlx-llama"]:
            with self.subTest(name):
                self.convert(QUANTIZED / name, "", "--dequantize")
                arrays = numpy.load(QUANTIZED / name / "expected.npz")
                expected = {key: torch.from_numpy(array) for key, array in arrays.items()}
                self.assert_folder_loads(expected, torch.float32)


if __name__ == "__main__":
    unittest.main()
