"""What torch.distributed.checkpoint leaves: each rank's slices, named as whole tensors."""

from collections.abc import Mapping, Sequence
from itertools import product

import torch
from torch.distributed import checkpoint as dcp
from torch.distributed.checkpoint.metadata import MetadataIndex, TensorProperties
from torch.distributed.checkpoint.planner import TensorWriteData, WriteItemType

from .files import INDEX
from .folder import Fails, Folder, Opens, case
from .libraries import array, described, state_dict

RANKS = 4

# Each tensor's shape, and into how many slices each axis is cut.
LAYOUT = {
    "by_rows": ((10, 6), (4, 1)),
    "by_columns": ((3, 13), (1, 4)),
    "by_both": ((5, 7), (2, 2)),
    "by_middle_axis": ((2, 7, 3), (1, 4, 1)),
    "fewer_rows_than_ranks": ((3, 2), (4, 1)),
    "replicated": ((6,), (1,)),
    "scalar": ((), ()),
}

# Which of a rank's two files holds each tensor.
FILE_NUMBERS = dict.fromkeys(LAYOUT, 1) | {"by_columns": 2, "by_both": 2}

Slice = tuple[tuple[int, ...], torch.Tensor]


class _Planner(dcp.DefaultSavePlanner):
    """Hands one rank's slices to the writer."""

    def __init__(self, slices: Mapping[str, Slice]) -> None:
        super().__init__()
        self.slices = slices

    def resolve_data(self, write_item: dcp.WriteItem) -> torch.Tensor:
        return self.slices[write_item.index.fqn][1]


def _cut(whole: torch.Tensor, counts: Sequence[int]) -> list[Slice]:
    """Cut as DTensor does, which leaves the last ranks an empty slice if there are too few rows."""

    def ranges(size: int, count: int) -> list[slice]:
        step = -(-size // count)
        return [slice(min(n * step, size), (n + 1) * step) for n in range(count)]

    boxes = product(*map(ranges, whole.shape, counts))
    return [(tuple(axis.start for axis in box), whole[box].clone()) for box in boxes]


def _write_item(name: str, piece: Slice, whole: torch.Tensor) -> dcp.WriteItem:
    offsets, values = piece
    chunk = dcp.ChunkStorageMetadata(torch.Size(offsets), values.shape)
    data = TensorWriteData(chunk, TensorProperties(whole.dtype), whole.shape)
    return dcp.WriteItem(MetadataIndex(name, offsets), WriteItemType.SHARD, tensor_data=data)


def _save_by_ranks(f: Folder, names: Sequence[str] = tuple(LAYOUT)) -> dict[str, torch.Tensor]:
    """Run torch's writer for each rank in turn, and return what torch's reader makes of it."""
    state = {name: torch.from_numpy(array(f, *LAYOUT[name][0])) for name in names}
    if "by_both" in state:
        state["by_both"] = state["by_both"].half()
    ranks: list[dict[str, Slice]] = [{} for _ in range(RANKS)]
    for name, whole in state.items():
        for slices, piece in zip(ranks, _cut(whole, LAYOUT[name][1]), strict=False):
            slices[name] = piece

    f.root.mkdir(parents=True)
    writer = dcp.HuggingFaceStorageWriter(str(f.root), FILE_NUMBERS, save_distributed=True)
    plans = [
        dcp.SavePlan([_write_item(name, piece, state[name]) for name, piece in slices.items()])
        for slices in ranks
    ]
    for plan, slices in zip(writer.prepare_global_plan(plans), ranks, strict=True):
        writer.write_data(plan, _Planner(slices)).wait()

    loaded = {name: torch.zeros_like(whole) for name, whole in state.items()}
    dcp.load(loaded, storage_reader=dcp.HuggingFaceStorageReader(str(f.root)), no_dist=True)
    return loaded


def _file_of(rank: int, number: int) -> str:
    return f"shard-{rank:05}-model-{number:05}-of-00002.safetensors"


@case
def dcp_all_ranks(f: Folder) -> Opens:
    """Four ranks saved slices by rows, by columns and by both, in two files each."""
    return Opens(described(_save_by_ranks(f)))


@case
def dcp_without_a_rank(f: Folder) -> Fails:
    """The files of the third of four ranks were not copied."""
    _save_by_ranks(f)
    f.remove(_file_of(3, 1))
    f.remove(_file_of(3, 2))
    return Fails(["shard-00003", "all ranks"], kind="MissingFile")


@case
def dcp_without_a_file(f: Folder) -> Fails:
    """One of the last rank's two files was not copied."""
    _save_by_ranks(f)
    f.remove(_file_of(4, 2))
    return Fails(["by_both", "gap"], kind="MissingFile")


@case
def dcp_first_rank_alone(f: Folder) -> Fails:
    """Only the first rank's file is there. Its slices start at zero, as whole tensors would."""
    _save_by_ranks(f, ["by_columns"])
    for rank in range(2, RANKS + 1):
        f.remove(_file_of(rank, 2))
    f.place(_file_of(1, 2)).rename(f.place("rank0.safetensors"))
    return Fails(["DCP_SHARDING_INFO", "slices"], kind="Unsupported")


@case
def dcp_one_file_of_the_folder(f: Folder) -> Fails:
    """One rank's file is opened by its own path."""
    _save_by_ranks(f, ["by_columns"])
    return Fails(["DCP_SHARDING_INFO", "all ranks"], _file_of(1, 2), kind="Unsupported")


@case
def dcp_one_process(f: Folder) -> Opens:
    """A save that is not distributed records offsets too, and its tensors are whole."""
    state = state_dict(f)
    dcp.save(state, storage_writer=dcp.HuggingFaceStorageWriter(str(f.root)), no_dist=True)
    assert f.place(INDEX).exists()
    return Opens(described(state))


@case
def distcp_of_one_tensor(f: Folder) -> Fails:
    """A data file that holds one slice is a sound PyTorch file, and does not say of what."""
    dcp.save({"weight": torch.from_numpy(array(f, 4, 2))}, checkpoint_id=f.root, no_dist=True)
    # It records the folder's absolute path, and nothing reads it.
    f.remove(".metadata")
    return Fails(["distributed"], "__0_0.distcp", kind="Unsupported")
