"""ggml's own quantisers and decoders, called in libggml-base."""

import ctypes
from pathlib import Path

import numpy as np

from .answers import Array

# Ids, for the sizes that the library gives. Q2_0 (42) is newer than the packaged library.
TYPE_IDS = {
    "Q4_0": 2, "Q4_1": 3, "Q5_0": 6, "Q5_1": 7, "Q8_0": 8, "Q8_1": 9, "Q2_K": 10, "Q3_K": 11,
    "Q4_K": 12, "Q5_K": 13, "Q6_K": 14, "Q8_K": 15, "IQ2_XXS": 16, "IQ2_XS": 17, "IQ3_XXS": 18,
    "IQ1_S": 19, "IQ4_NL": 20, "IQ3_S": 21, "IQ2_S": 22, "IQ4_XS": 23, "IQ1_M": 29, "TQ1_0": 34,
    "TQ2_0": 35, "MXFP4": 39, "NVFP4": 40, "Q1_0": 41,
}  # fmt: skip


class Ggml:
    def __init__(self, prefix: Path) -> None:
        """`prefix` is where llama.cpp is installed."""
        self._library = ctypes.CDLL(str(next((prefix / "lib").glob("libggml-base.*"))))

    def block(self, dtype: str) -> tuple[int, int]:
        """Elements and bytes in one block."""
        type_id = TYPE_IDS[dtype]
        return self._library.ggml_blck_size(type_id), self._library.ggml_type_size(type_id)

    def quantize(self, dtype: str, values: Array) -> Array:
        elements, size = self.block(dtype)
        blocks = np.zeros((values.size // elements, size), np.uint8)
        self._call(f"quantize_row_{_symbol(dtype)}_ref", values, blocks, values.size)
        return blocks

    def dequantize(self, dtype: str, blocks: Array) -> Array:
        elements, size = self.block(dtype)
        blocks = blocks.reshape(-1, size)
        if dtype == "Q8_1":
            return self.dequantize("Q8_0", self._without_sums(blocks))
        values = np.empty(len(blocks) * elements, np.float32)
        self._call(f"dequantize_row_{_symbol(dtype)}", blocks, values, values.size)
        return values

    def _without_sums(self, blocks: Array) -> Array:
        """ggml cannot decode Q8_1, but its quantisers show that it is Q8_0 with two more bytes."""
        sums = [2, 3]
        probe = np.linspace(-3, 5, 256, dtype=np.float32)
        shortened = np.delete(self.quantize("Q8_1", probe), sums, axis=1)
        assert np.array_equal(shortened, self.quantize("Q8_0", probe))
        return np.delete(blocks, sums, axis=1)

    def _call(self, name: str, src: Array, dst: Array, count: int) -> None:
        src = np.ascontiguousarray(src)
        function = getattr(self._library, name)
        function.argtypes = [ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64]
        function(src.ctypes.data, dst.ctypes.data, count)


def _symbol(dtype: str) -> str:
    return dtype.lower().replace("_k", "_K")
