"""Checks what `tensormap convert` writes with transformers, safetensors, ztensor and torch.

Usage: writing.py TENSORMAP
"""

import shutil
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

import safetensors.torch
import torch
import ztensor
from huggingface_hub import snapshot_download
from transformers import AutoModelForCausalLM

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
FIXTURES = Path(__file__).parent.parent / "fixtures"
TENSORMAP = sys.argv.pop(1)


def convert(source, target, *flags):
    subprocess.run(
        [TENSORMAP, "convert", source, target, *flags], check=True, stdout=subprocess.DEVNULL
    )
    return target


def logits(folder):
    model, loading = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(loading.values()), loading
    with torch.no_grad():
        return model(torch.tensor([[1, 504, 3575, 282, 4649, 314]])).logits


def contents(path):
    with ztensor.open(str(path)) as source:
        source.verify(deep=True)
        return {
            name: (t.shape, t.layout, {p: t[p].tobytes() for p in t.parts})
            for name, t in source.items()
        }


class Writing(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))

    def model(self):
        return Path(snapshot_download(MODEL, allow_patterns=["config.json", "model.safetensors"]))

    def assert_canonical(self, source):
        ours, theirs = (
            convert(source, self.folder / "ours.zt", "--overwrite"),
            self.folder / "theirs.zt",
        )
        ztensor.convert(str(source), str(theirs))
        self.assertTrue(ours.read_bytes() == theirs.read_bytes(), source)

    def test_transformers_gives_the_same_logits_from_our_shards(self):
        shutil.copy(self.model() / "config.json", self.folder)
        convert(self.model(), self.folder / "model.safetensors", "--shard-size", "60MB")
        self.assertEqual(len(list(self.folder.glob("model-0000?-of-00005.safetensors"))), 5)
        self.assertTrue(torch.equal(logits(self.folder), logits(self.model())))

    def test_our_canonical_model_equals_ztensors(self):
        self.assert_canonical(self.model() / "model.safetensors")

    def test_our_canonical_fixtures_equal_ztensors(self):
        for source in sorted(FIXTURES.glob("zt/*/model.zt")):
            with self.subTest(source.parent.name):
                self.assert_canonical(source)

    def test_ztensor_reads_and_verifies_every_packing(self):
        packings = [["--compress"], ["--alignment", "4096"], ["--shard-size", "300", "--compress"]]
        for source in sorted(FIXTURES.glob("zt/*/model.zt")):
            for flags in packings:
                ours = convert(source, self.folder / "model.zt", "--overwrite", *flags)
                self.assertEqual(contents(ours), contents(source), (source, flags))
        weights = self.model() / "model.safetensors"
        ours = convert(weights, self.folder / "large.zt", "--compress", "--shard-size", "100MB")
        self.assertTrue(contents(ours) == contents(weights))

    def test_casts_equal_torchs(self):
        generator = torch.Generator().manual_seed(1)
        bits = torch.randint(-(2**31), 2**31, (1_000_001,), generator=generator, dtype=torch.int32)
        halves = torch.arange(-(2**15), 2**15, dtype=torch.int16)
        floats = [bits.view(torch.float32), halves.view(torch.float16), halves.view(torch.bfloat16)]
        numbers = [values[~values.isnan()] for values in floats]
        for name, dtype in [
            ("F32", torch.float32),
            ("F16", torch.float16),
            ("BF16", torch.bfloat16),
        ]:
            # A finite value that is too large for the dtype is refused.
            tensors = {
                str(values.dtype): values[values.isinf() | values.to(dtype).isfinite()]
                for values in numbers
            }
            safetensors.torch.save_file(tensors, self.folder / "source.safetensors")
            ours = convert(
                self.folder / "source.safetensors",
                self.folder / f"{name}.safetensors",
                "--cast",
                name,
            )
            cast = safetensors.torch.load_file(ours)
            for key, values in tensors.items():
                self.assertTrue(
                    torch.equal(cast[key].view(torch.uint8), values.to(dtype).view(torch.uint8)),
                    (key, name),
                )


if __name__ == "__main__":
    unittest.main()
