"""Trains on Fashion-MNIST with PyTorch. Stop it at any time, and start it again on any number of trainers.

torchrun --nproc-per-node 2 train_torch.py checkpoint.pt
torchrun --nproc-per-node 1 train_torch.py checkpoint.pt
"""

import argparse
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn

from tensorfeed import Dataset, ops
from tensorfeed.torch import Loader

SAMPLES = 60_000
SAVE_EVERY = 50

parser = argparse.ArgumentParser()
parser.add_argument("checkpoint", type=Path)
parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist", help="holds the IDX files")
parser.add_argument("--service", default="local", help="the dispatcher's host:port")
parser.add_argument("--epochs", type=int, default=2)
args = parser.parse_args()

dist.init_process_group("gloo")
is_first = dist.get_rank() == 0

batches = (
    Dataset.zip(
        {
            "image": Dataset.idx(args.data / "train-images-idx3-ubyte*"),
            "label": Dataset.idx(args.data / "train-labels-idx1-ubyte*"),
            "id": Dataset.range(SAMPLES),
        }
    )
    .shuffle(seed=1)
    .batch(100)
    .map(image=ops.scale(1 / 255), label=ops.cast("int64"), id=ops.cast("int64"))
    .distribute(args.service)
)
loader = Loader(batches)

model = nn.parallel.DistributedDataParallel(
    nn.Sequential(nn.Flatten(), nn.Linear(28 * 28, 128), nn.ReLU(), nn.Linear(128, 10))
)
optimizer = torch.optim.Adam(model.parameters())
# For each sample of this epoch, how often this trainer has seen it, and how often it got it right.
tally = torch.zeros(2, SAMPLES)

if args.checkpoint.exists():
    saved = torch.load(args.checkpoint)
    model.load_state_dict(saved["model"])
    optimizer.load_state_dict(saved["optimizer"])
    loader.load_state_dict(saved["loader"])
    if is_first:
        tally = saved["tally"]
        print(f"Resumed epoch {saved['loader']['epoch']} after {tally[0].sum():.0f} samples", flush=True)


def tally_of_all() -> torch.Tensor:
    total = tally.clone()
    dist.all_reduce(total)
    return total


def save() -> None:
    # One trainer's state says where all of them stand.
    parts = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "loader": loader.state_dict()}
    total = tally_of_all()
    if is_first:
        draft = args.checkpoint.with_suffix(".draft")
        torch.save({**parts, "tally": total}, draft)
        draft.replace(args.checkpoint)
        print(f"Saved after {total[0].sum():.0f} samples", flush=True)


for epoch in range(loader.state_dict()["epoch"], args.epochs):
    loader.set_epoch(epoch)
    for step, batch in enumerate(loader, 1):
        logits = model(batch["image"])
        optimizer.zero_grad()
        torch.autograd.backward(nn.functional.cross_entropy(logits, batch["label"]))
        optimizer.step()
        tally[0].index_add_(0, batch["id"], torch.ones(len(logits)))
        tally[1].index_add_(0, batch["id"], (logits.argmax(1) == batch["label"]).float())
        if step % SAVE_EVERY == 0:
            save()
    seen, right = tally_of_all()
    tally.zero_()
    if is_first:
        counts = f"{(seen == 1).sum()} samples seen once, {(seen > 1).sum()} again and {(seen == 0).sum()} never"
        print(f"Epoch {epoch}: {counts}. Accuracy: {right.sum() / seen.sum():.1%}", flush=True)

dist.destroy_process_group()
