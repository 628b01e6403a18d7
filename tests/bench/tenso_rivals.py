"""Times Python's tenso for TensoBench, and prints lines of a release, a row and seconds.

The argument is the folder that holds tenso 0.5.0. Each release gets its best case: a packet that
is already aligned in memory, a buffered socket, and a process at each end.
"""

import os
import socket
import statistics
import subprocess
import sys
import time
import timeit
from importlib.metadata import version

import numpy as np
import tenso

ROUNDS = 5
PACKETS = 20_000


def decode_seconds(value: object, **options: bool) -> float:
    packet = np.frombuffer(tenso.dumps(value, **options), np.uint8)
    room = np.empty(packet.size + 64, np.uint8)
    aligned = room[-room.ctypes.data % 64 :][: packet.size]
    aligned[:] = packet
    assert isinstance(value, dict) or np.shares_memory(tenso.loads(aligned.data), aligned)
    timer = timeit.Timer("loads(packet)", globals={"loads": tenso.loads, "packet": aligned.data})
    return statistics.median(timer.repeat(ROUNDS, 20_000)) / 20_000


def send(address: tuple[str, int], encode_each: bool) -> None:
    array = np.zeros(256, np.float32)
    with socket.create_connection(address) as connection:
        if encode_each:
            for _ in range(PACKETS):
                tenso.write_stream(array, connection)
        else:
            batch = bytes(tenso.dumps(array)) * 100
            for _ in range(PACKETS // 100):
                connection.sendall(batch)


def packet_seconds(encode_each: bool) -> float:
    with socket.create_server(("127.0.0.1", 0)) as server:
        sender = os.fork()
        if sender == 0:
            send(server.getsockname(), encode_each)
            os._exit(0)
        with server.accept()[0] as connection, connection.makefile("rb", 1 << 16) as stream:
            start = time.perf_counter()
            for _ in range(PACKETS):
                array = tenso.read_stream(stream)
            seconds = time.perf_counter() - start
    os.waitpid(sender, 0)
    assert array.shape == (256,)
    return seconds / PACKETS


def main() -> None:
    small, large = np.zeros((16, 16), np.float32), np.zeros((8192, 8192), np.float32)
    rows = {"decode 16": decode_seconds(small), "decode 8192": decode_seconds(large)}
    if version("tenso") != "0.5.0":
        rows["checksum"] = decode_seconds(small, check_integrity=True)
        rows["bundle"] = decode_seconds({f"t{number}": small for number in range(4)})
    for row, encode_each in (("receive", False), ("exchange", True)):
        rows[row] = statistics.median(packet_seconds(encode_each) for _ in range(ROUNDS))
    for row, seconds in rows.items():
        print(version("tenso"), row, seconds, sep="\t", flush=True)
    for old_release in sys.argv[1:]:
        environment = os.environ | {"PYTHONPATH": old_release}
        subprocess.run([sys.executable, __file__], env=environment, check=True)


if __name__ == "__main__":
    main()
