import io
from itertools import islice

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader

import tensorfeed as feed
from support import PIPELINES, arena_files, described, function, in_typescript, refused
from tensorfeed import Dataset
from tensorfeed.torch import Loader, to_torch


def ids_of(batches):
    return [int(x) for batch in batches for x in batch]


@pytest.fixture
def batches(service):
    return Dataset.range(100).shuffle().batch(4).distribute(service)


@pytest.mark.parametrize("length", [3, 70_000])
def test_every_dtype_becomes_a_tensor_on_the_same_memory(service, length):
    element = next(iter(feed.from_module(PIPELINES, service, export="everyDType", args=[length]).skip(1)))
    tensors = to_torch(element)
    assert (tensors.pop("string"), tensors.pop("bytes")) == (["a", "", "é1😀"], [b"\0\1", b""])
    for name, tensor in tensors.items():
        array = element[name]
        assert (str(tensor.dtype), tensor.tolist()) == (f"torch.{array.dtype.name}", array.tolist())
        assert array.size == 0 or tensor.data_ptr() == array.ctypes.data


def test_trainers_take_equal_steps_of_one_sequence(service):
    whole = Dataset.range(100).shuffle().filter(function("notThirds")).batch(4).distribute(service)
    sequence = [batch.tolist() for batch in Loader(whole)]
    for rank in range(3):
        assert [batch.tolist() for batch in Loader(whole, rank=rank, world_size=3)] == sequence[rank:15:3]
    padded = [list(Loader(whole, rank=rank, world_size=3, pad=True)) for rank in range(3)]
    assert ([len(part) for part in padded], len(padded[2][-1])) == ([6, 6, 6], 0)
    assert sorted(x for part in padded for x in ids_of(part)) == [x for x in range(100) if x % 3]
    with pytest.raises(TypeError, match=r"count\(\)"):
        len(Loader(whole))


def test_modules_and_ids_are_divided_as_in_typescript(service):
    [expected] = in_typescript({"dataset": "pipelines.default.shard(3, 1, { dropRemainder: true })", "take": 2})
    module = feed.from_module(PIPELINES)
    for dataset in [module.distribute(service), feed.from_dataset_id(service, feed.register_dataset(service, module))]:
        loader = Loader(dataset, rank=1, world_size=3)
        got = [{name: tensor.numpy() for name, tensor in batch.items()} for batch in loader]
        assert described(got[:2]) == expected["elements"]
        loader.load_state_dict(expected["state"])
        loader.set_epoch(0)
        assert [batch["x"].tolist() for batch in loader] == [got[2]["x"].tolist()]


def test_epochs_and_length(batches, monkeypatch):
    loader = Loader(batches, rank=1, world_size=2)
    first, second = ids_of(loader), ids_of(loader)
    assert (len(loader), len(first)) == (12, 48) and first != second
    loader.set_epoch(0)
    assert (ids_of(loader), ids_of(loader)) == (first, second)
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    assert ids_of(Loader(batches)) == first


def test_a_state_resumes_on_another_world_size_and_batch_size(service, batches):
    loaders = [Loader(batches, rank=rank, world_size=3) for rank in range(3)]
    for loader in loaders:
        loader.set_epoch(2)
    seen = [x for loader in loaders for x in ids_of(islice(loader, 3))]
    checkpoint = io.BytesIO()
    torch.save(loaders[1].state_dict(), checkpoint)
    checkpoint.seek(0)
    state = torch.load(checkpoint)
    for rank in range(2):
        loader = Loader(Dataset.range(100).shuffle().batch(8).distribute(service), rank=rank, world_size=2)
        loader.load_state_dict(state)
        seen += ids_of(loader)
        assert loader.state_dict()["epoch"] == 2
    assert sorted(seen) == list(range(100))


@pytest.mark.parametrize("steps", [None, 0, 10, 25, 26])
def test_states_behave_as_in_torchdata(batches, steps):
    def lengths_after_resume(make):
        loader, resumed = make(), make()
        if steps is not None:
            list(islice(iter(loader), steps))
        resumed.load_state_dict(loader.state_dict())
        return [len(ids_of(resumed)) for _ in range(2)]

    theirs = lengths_after_resume(lambda: StatefulDataLoader(range(100), batch_size=4))
    assert lengths_after_resume(lambda: Loader(batches)) == theirs


def test_set_epoch_around_a_loaded_state(batches, caplog):
    loader = Loader(batches)
    loader.set_epoch(3)
    list(islice(loader, 5))
    state = loader.state_dict()
    for epoch, steps in [(3, 20), (4, 25), (0, 25)]:
        loader.load_state_dict(state)
        loader.set_epoch(epoch)
        assert (len(ids_of(loader)) // 4, loader.state_dict()["epoch"]) == (steps, epoch)
    assert len(caplog.records) == 1 and "set_epoch(0)" in caplog.text
    with refused("FAILED_PRECONDITION", "another pipeline"):
        Loader(batches.skip(1)).load_state_dict(state)


def test_break_ends_the_pass_and_keeps_the_state(batches):
    loader = Loader(batches)
    for _ in loader:
        assert arena_files()
        break
    assert (arena_files(), loader.state_dict()["delivered"]) == ([], 1)


def test_a_dataset_is_not_divided_twice(service):
    mine = Dataset.range(8).shard(2, 1).distribute(service)
    with refused("INVALID_ARGUMENT", "shard=False"):
        Loader(mine, rank=1, world_size=2)
    assert list(Loader(mine, rank=1, world_size=2, shard=False)) == [1, 3, 5, 7]
    shared = Dataset.range(8).distribute(service, job_name="loader")
    with refused("INVALID_ARGUMENT", "leave job_name out"):
        Loader(shared)
    assert sorted(Loader(shared, shard=False)) == list(range(8))
    with refused("INVALID_ARGUMENT", "both rank and world_size"):
        Loader(mine, rank=1)


def test_operators_after_distribute_belong_to_the_one_sequence(service):
    numbers = Dataset.range(40)
    for base in [numbers.distribute(service), feed.from_dataset_id(service, feed.register_dataset(service, numbers))]:
        whole = base.filter(function("notThirds")).skip(2).batch(2).take(9).repeat(2)
        loaders = [Loader(whole, rank=rank, world_size=3) for rank in range(3)]
        sequence = [batch.tolist() for batch in whole]
        for rank, loader in enumerate(loaders):
            assert [batch.tolist() for batch in islice(loader, 2)] == sequence[rank:6:3]
        loaders[1].load_state_dict(loaders[0].state_dict())
        assert [batch.tolist() for batch in loaders[1]] == sequence[7::3]


def test_set_epoch_neither_repeats_an_ended_epoch_nor_detaches_a_running_one(batches):
    loader, resumed = Loader(batches), Loader(batches)
    running = iter(loader)
    loader.set_epoch(1)
    list(islice(running, 5))
    assert loader.state_dict()["delivered"] == 5
    list(running)
    resumed.load_state_dict(loader.state_dict())
    resumed.set_epoch(0)
    assert (len(ids_of(resumed)), len(ids_of(resumed))) == (0, 100)


def test_a_batch_counts_only_once_it_has_been_returned(service):
    faults = [StopIteration, None, KeyboardInterrupt, None]

    def add_one(batch):
        batch += 1
        if fault := faults.pop():
            raise fault
        return batch

    loader = Loader(Dataset.range(6).batch(2).distribute(service).map(add_one))
    running = iter(loader)
    next(running)
    with pytest.raises(KeyboardInterrupt):
        next(running)
    assert (loader.state_dict()["delivered"], next(running).tolist()) == (1, [3, 4])
    with pytest.raises(RuntimeError, match="StopIteration"):
        next(running)
    assert loader.state_dict()["delivered"] == 2


def test_arguments_as_pytorch_users_write_them(service):
    x, y = torch.arange(6.0).reshape(3, 2), torch.tensor([1, 2, 3], dtype=torch.bfloat16)
    pairs = Dataset.from_tensor_slices((x, y)).shuffle(seed=2**63 + 5).batch(3)
    steps = [feed.ops.normalize(np.ones(2), torch.ones(2)), feed.ops.cast(np.int16), feed.ops.cast(torch.int64)]
    [(xs, ys)] = Loader(pairs.map({"0": steps}).distribute(service))
    assert (xs.dtype, ys.dtype) == (torch.int64, torch.bfloat16)
    assert sorted(zip(ys.tolist(), xs.tolist(), strict=True)) == [(1, [-1, 0]), (2, [1, 2]), (3, [3, 4])]
    with refused("INVALID_ARGUMENT", r"one length.*\[2, 3\]"):
        Dataset.from_tensor_slices((x, y[:2]))


@pytest.mark.filterwarnings("ignore:.*multi-threaded.*fork")
@pytest.mark.parametrize("context", ["fork", pytest.param("spawn", marks=pytest.mark.long)])
def test_a_dataloader_never_duplicates(batches, context):
    assert ids_of(DataLoader(Loader(batches), batch_size=None)) == ids_of(Loader(batches))
    with pytest.raises(Exception, match="num_workers=0"):
        list(DataLoader(Loader(batches), batch_size=None, num_workers=2, multiprocessing_context=context))


def test_device_and_pin_memory(service):
    dataset = Dataset.from_tensors({"x": [np.zeros(2)], "name": "a"}).distribute(service).map(lambda row: (row, 1))
    [(row, one)] = Loader(dataset, device="meta")
    assert (row["x"][0].device.type, row["name"], one) == ("meta", "a", 1)
    if torch.accelerator.is_available():
        assert next(iter(Loader(dataset, pin_memory=True)))[0]["x"][0].is_pinned()
    else:
        with pytest.warns(UserWarning, match="no accelerator"):
            assert len(list(Loader(dataset, pin_memory=True))) == 1
