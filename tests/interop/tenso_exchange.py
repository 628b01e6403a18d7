"""Exchanges tensors between Python's tenso and Kotlin over loopback, in both directions.

The arguments are the command that starts TensoPeer. Whichever release of tenso is on the path is
used. Python reads every answer with its own library, so each side parses what the other wrote.
"""

import socket
import subprocess
import sys
import threading
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import ml_dtypes
import numpy as np
import scipy.sparse
import tenso

RELEASE = version("tenso")
PROTOCOL = 2 if RELEASE == "0.5.0" else 4
RANDOM = np.random.default_rng(1)


def exchange(
    port: int, packets: Sequence[bytes], *, compress: bool = False, **settings: bool
) -> list[Any]:
    flags = [settings.get("checksum"), compress, settings.get("streams"), settings.get("floats")]
    opening = tenso.dumps(np.array([PROTOCOL, *map(bool, flags)], np.int32))
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:

        def send() -> None:
            for packet in (opening, *packets):
                connection.sendall(packet)
            connection.shutdown(socket.SHUT_WR)

        threading.Thread(target=send, daemon=True).start()
        with connection.makefile("rb") as stream:
            if compress:
                # Python cannot find the end of a compressed packet on a stream.
                return [tenso.loads(stream.read())]
            answers = [tenso.read_stream(stream) for _ in packets]
            assert tenso.read_stream(stream) is None
            return answers


def assert_same(found: Any, expected: Any) -> None:
    if isinstance(expected, dict):
        assert found.keys() == expected.keys(), (found.keys(), expected.keys())
        for name in expected:
            assert_same(found[name], expected[name])
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape), expected.dtype
        assert found.tobytes() == expected.tobytes(), (expected.dtype, expected.shape)


def check(
    port: int,
    values: Sequence[Any],
    expected: Sequence[Any],
    dumping: dict[str, Any],
    **settings: bool,
) -> int:
    packets = [bytes(tenso.dumps(value, **dumping)) for value in values]
    for answer, value in zip(exchange(port, packets, **settings), expected, strict=True):
        assert_same(answer, value)
    return len(values)


def check_dense(port: int) -> int:
    codes: list[Any] = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8"]
    codes += [ml_dtypes.bfloat16] if PROTOCOL == 4 else []
    real = [RANDOM.uniform(0, 100, (3, 4, 5)).astype(code) for code in codes]
    real += [np.array(2.5), np.zeros((2, 0), "f4"), RANDOM.random((3000, 2000), np.float32)]
    every = real + [np.array([1 + 2j, -3j], code) for code in ("c8", "c16")]
    count = check(port, every, every, {}) + check(port, every, every, {}, streams=True)
    return count + check(port, real, [array.astype("f4") for array in real], {}, floats=True)


def check_protocol_4(port: int) -> int:
    matrix = RANDOM.normal(size=(40, 30)).astype("f4")
    bundle = {"重み": matrix, "ids": np.arange(7), "none": np.zeros(0, "u1")}
    count = check(port, [matrix, bundle, {}], [matrix, bundle, {}], {"alignment": 8})
    both = [matrix, bundle]
    count += check(port, both, both, {"check_integrity": True}, checksum=True)
    count += check(port, both, both, {"compress": True})
    for array in (np.resize(matrix, (2000, 900)), matrix, matrix[:0]):
        for checksum in (False, True):
            dumping = {"compress": True, "check_integrity": checksum}
            count += check(port, [array], [array], dumping, compress=True, checksum=checksum)
    sparse = [
        scipy.sparse.coo_matrix(matrix.clip(1) - 1).asformat(f) for f in ("coo", "csr", "csc")
    ]
    count += check(port, sparse, [each.toarray() for each in sparse], {})
    quantized = [
        tenso.QuantizedTensor.quantize(matrix, dtype, scheme, group_size=7, axis=1)
        for dtype in ("qint8", "quint8", "qint4", "quint4")
        for scheme in ("per_tensor", "per_channel", "per_group")
    ]
    dequantized = [each.dequantize() for each in quantized]
    return count + check(port, quantized, dequantized, {"check_integrity": True})


def main() -> None:
    with subprocess.Popen(sys.argv[1:], stdout=subprocess.PIPE) as peer:
        try:
            assert peer.stdout
            port = int(peer.stdout.readline())
            count = check_dense(port) + (check_protocol_4(port) if PROTOCOL == 4 else 0)
        finally:
            peer.terminate()
    print(f"tenso {RELEASE}: {count} packets went to Kotlin, and {count} came back as expected")


if __name__ == "__main__":
    main()
