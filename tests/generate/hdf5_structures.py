"""HDF5 cases that reach the rarer on-disk structures, and files shaped like those of Keras."""

import contextlib
import ctypes
from functools import partial
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from .draw import Draw
from .hdf5_support import read_back, save
from .suite import Opens, Refused, Suite


def _indexes(file: h5py.File, draw: Draw) -> None:
    def add(name: str, shape: list[int], **options: Any) -> None:
        file.create_dataset(name, data=draw.array("U8", shape), **options)

    for label, filters in ("plain", {}), ("gzip", {"compression": "gzip"}):
        add(f"{label}/roomy", [7, 9], chunks=(2, 4), maxshape=(20, 30), **filters)
        add(
            f"{label}/last_unlimited", [5, 7, 9], chunks=(2, 3, 4), maxshape=(9, 7, None), **filters
        )
        add(f"{label}/deep_tree", [13, 15], chunks=(1, 1), maxshape=(None, None), **filters)
        add(f"{label}/super_blocks", [300], chunks=(1,), maxshape=(None,), **filters)
        add(f"{label}/single", [6, 5], chunks=(6, 5), **filters)
        add(f"{label}/shrunk", [12, 12], chunks=(4, 5), maxshape=(12, None), **filters)
        file[f"{label}/shrunk"].resize((7, 6))
    add("whole_rows", [10, 6], chunks=(4, 6))

    early = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    early.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
    add("implicit", [7, 9], chunks=(2, 4), maxshape=(8, 15), dcpl=early)


def _paged_indexes(file: h5py.File, draw: Draw) -> None:
    for name, size, limit in ("fixed", 3_100, 3_100), ("extensible", 140_000, None):
        dataset = file.create_dataset(
            name, [size], "i2", chunks=(1,), maxshape=[limit], fillvalue=9
        )
        for start in 3, size - 1_000, size - 5:
            dataset[start : start + 5] = draw.array("I16", [5])


def _filters(file: h5py.File, draw: Draw) -> None:
    def add(name: str, data: Any, **options: Any) -> None:
        file.create_dataset(name, data=data, chunks=(16, 20), **options)

    smooth = np.arange(21 * 33).reshape(21, 33) // 7
    add("lzf", smooth.astype("i4"), compression="lzf")
    add("lzf_all", smooth.astype(">f8"), compression="lzf", shuffle=True, fletcher32=True)
    add("lzf_skipped", draw.array("U8", [21, 33]), compression="lzf")
    add("fletcher", draw.array("I16", [21, 33]), fletcher32=True)
    add("complex", (smooth * (1 + 2j)).astype(">c16"), compression="gzip", shuffle=True)
    file.create_dataset("odd_bytes", data=draw.array("U8", [21]), chunks=(7,), fletcher32=True)

    checksum_first = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    checksum_first.set_chunk((16, 20))
    checksum_first.set_fletcher32()
    checksum_first.set_shuffle()
    checksum_first.set_deflate(4)
    add("netcdf_order", smooth.astype("f8"), dcpl=checksum_first)


def _links(file: h5py.File, draw: Draw) -> None:
    file["encoder/embed/weight"] = draw.array("F32")
    file["encoder/embed/relative"] = h5py.SoftLink("./weight")
    file["encoder/root"] = h5py.SoftLink("/")
    file["head"] = file["encoder/embed/weight"]
    file["decoder/bias"] = draw.array("F16")
    file["decoder/embed"] = file["encoder/embed"]
    file["latest"] = h5py.SoftLink("/decoder/bias")
    file["chain"] = h5py.SoftLink("latest")
    file["dangling"] = h5py.SoftLink("/nowhere")
    file["gone"] = draw.array("U8")
    del file["gone"]
    file["encoder/self"] = file["encoder"]


def _many_links(file: h5py.File, draw: Draw) -> None:
    group = file.create_group("wide", track_order=True)
    group["w"] = draw.array("F32", [2])
    for index in range(70):
        group[f"{index}{'_' * 90}"] = group["w"]
    del group[f"7{'_' * 90}"]


def _datatypes(file: h5py.File, draw: Draw) -> None:
    file["committed"] = np.dtype(">i4")
    file.create_dataset("uses_committed", data=draw.array("I32"), dtype=file["committed"])
    colours = h5py.enum_dtype({"RED": 0, "GREEN": 1, "BLUE": 42}, basetype="i2")
    file.create_dataset("enum", data=[0, 42, 1], dtype=colours)
    for name, options in ("arrays", {}), ("chunked_arrays", {"chunks": (2,), "shuffle": True}):
        dataset = file.create_dataset(name, [5], np.dtype(("f4", (2, 3))), **options)
        dataset[...] = draw.array("F32", [5, 2, 3])
    file.create_dataset("big_fill", [3, 5], ">f4", fillvalue=2.5)
    file.create_dataset("never_filled", [6], "i4", chunks=(2,), fill_time="never")[2:4] = 5


def _keras(file: h5py.File, draw: Draw) -> None:
    file.attrs["keras_version"] = "2.15.0"
    file.attrs["backend"] = np.bytes_(b"tensorflow")
    file.attrs["epochs"] = 12
    file.attrs["rate"] = np.float16(0.5)
    file.attrs["trained"] = True
    file.attrs["grid"] = np.arange(6, dtype=">i2").reshape(2, 3)
    file.attrs["history"] = np.arange(700) / 4
    file.attrs["nothing"] = h5py.Empty("f4")
    file.attrs["tags"] = ["重み", ""]
    weights = file.create_group("model_weights")
    weights.attrs["layer_names"] = np.array([b"dense", b"dense_1"])
    for layer in "dense", "dense_1":
        weights[f"{layer}/{layer}/kernel:0"] = draw.array("F32")
        weights[f"{layer}/{layer}/bias:0"] = draw.array("F32", [4])
    file["optimizer/vars/0"] = np.int64(100)
    file["layers/dense/vars/0"] = draw.array("BF16").view("V2")
    file["layers/dense/vars/0"].attrs["dtype"] = "bfloat16"


def _external_storage(folder: Path, draw: Draw) -> Opens:
    # The library finds the other file from the working directory.
    with contextlib.chdir(folder):
        with h5py.File("model.h5", "w") as file:
            file.create_dataset("w", data=draw.array("F32", [5, 3]), external=[("w.bin", 16, 60)])
        return read_back(folder.absolute() / "model.h5")


def _unreadable(folder: Path, draw: Draw) -> Opens:
    with h5py.File(folder / "unreadable.h5", "w", libver="latest") as file:
        file["strings"] = ["a", "bc"]
        file["records"] = np.zeros(3, [("id", "i4"), ("score", "f4")])
        file["elsewhere"] = h5py.ExternalLink("model.h5", "/w")
        file["null"] = h5py.Empty("f4")
        file["sound"] = np.arange(3, dtype="u1")
        file.create_dataset("plugin", [4], "f4", compression=32015, allow_unknown_filter=True)
        file["plugin"].id.write_direct_chunk((0,), b"not decoded")
        layout = h5py.VirtualLayout((3,), "u1")
        layout[:] = h5py.VirtualSource(file["sound"])
        file.create_virtual_dataset("virtual", layout)
    return save(lambda file, draw: file.update(w=draw.array("F32")), folder, draw)


def _shared_messages(folder: Path, draw: Draw) -> Opens:
    # h5py does not wrap the calls that turn the table on. Its own module leads to the library.
    library = ctypes.CDLL(h5py.h5p.__file__)
    creation = h5py.h5p.create(h5py.h5p.FILE_CREATE)
    creation_id = ctypes.c_int64(creation.id)
    attributes, everything_else = 0x1000, 0x082A
    assert library.H5Pset_shared_mesg_nindexes(creation_id, 2) >= 0
    for index, messages in enumerate([attributes, everything_else]):
        assert library.H5Pset_shared_mesg_index(creation_id, index, messages, 0) >= 0
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_V18, h5py.h5f.LIBVER_LATEST)

    path = folder / "model.h5"
    with h5py.File(h5py.h5f.create(bytes(path), fcpl=creation, fapl=access)) as file:
        for name in "first", "second":
            file.create_dataset(
                name, data=draw.array("F32", [6, 5]), compression="gzip", fillvalue=2
            )
            file[name].attrs["epoch"] = 7
        # More than eight attributes move out of the header, into a tree.
        file.attrs.update({f"size_{number}": number for number in range(12)} | {"epoch": 7})
    with h5py.File(path) as file:
        metadata = {key: value.item() for key, value in file.attrs.items()}
    return Opens(path, read_back(path).tensors, metadata)


def _truncated(folder: Path, draw: Draw) -> Refused:
    path = save(_datatypes, folder, draw).path
    path.write_bytes(path.read_bytes()[:-9])
    return Refused(path, [path.name, "truncated"])


def add_cases(suite: Suite) -> None:
    for name, about, fill in (
        ("indexes", "Every chunk index, with room to grow, deep, and after shrinking", _indexes),
        ("filters", "LZF, skipped filters, and the checksum before compression", _filters),
        ("links", "Hard and soft links to datasets and groups, with cycles", _links),
        ("datatypes", "Committed, enum and array datatypes, and unusual fills", _datatypes),
        ("keras", "The layouts of Keras 2 and 3, with attributes of each kind", _keras),
    ):
        for libver in "earliest", "latest":
            build = partial(save, fill, libver=libver)
            suite.add(f"{name}-{libver}", f"{about}; libver {libver}.", build)

    suite.add(
        "paged-indexes",
        "Fixed and extensible arrays long enough for pages, most of them never written.",
        partial(save, _paged_indexes, libver="v110"),
    )
    suite.add(
        "many-links",
        "Links in a heap of several blocks, after a user block, in a file of pages.",
        partial(save, _many_links, libver="v108", userblock_size=8192, fs_strategy="page"),
    )
    suite.add(
        "shared-messages",
        "Shapes, datatypes, filters and attributes that lie in the table of shared messages.",
        _shared_messages,
    )
    suite.add("external-storage", "A dataset whose bytes are in another file.", _external_storage)
    suite.add("unreadable", "Beside it, unreadable.h5 holds what is only listed.", _unreadable)
    suite.add("truncated", "A file that lacks its last bytes.", _truncated)
