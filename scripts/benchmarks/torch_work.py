"""The paper's models and batches in PyTorch: in memory, and channels-last."""

import functools
from collections.abc import Iterator

import numpy as np
import torch
import work
from torch import nn

Batch = tuple[torch.Tensor, torch.Tensor]
_EVALUATION_BATCH = {"mlp": 2000, "cnn2": 200, "cnn4": 100}


class Flatten(nn.Module):
    """Of a channels-last tensor, with no copy."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return x.permute(0, 2, 3, 1).flatten(1)


def make_model() -> nn.Sequential:
    name, (_, side, _, channels) = work.settings().model, work.array("x").shape
    size, depth = (5, 1) if name == "cnn2" else (3, 2)
    layers: list[nn.Module] = []
    for filters in () if name == "mlp" else (32, 64):
        for _ in range(depth):
            layers += [nn.Conv2d(channels, filters, size), nn.ReLU(inplace=True)]
            channels, side = filters, side - size + 1
        layers.append(nn.MaxPool2d(2))
        side //= 2
    layers.append(Flatten())
    width = side * side * channels
    for units in {"mlp": (200, 200), "cnn2": (512,), "cnn4": (512, 128)}[name]:
        layers += [nn.Linear(width, units), nn.ReLU(inplace=True)]
        layers += [nn.Dropout(0.4)] * (name == "cnn4")
        width = units
    layers.append(nn.Linear(width, int(work.array("y").max()) + 1))
    return nn.Sequential(*layers).to(memory_format=torch.channels_last)


def training_batches(client: int) -> Iterator[Batch]:
    x, y = _client_tensors(client)
    for rows in torch.randperm(len(y)).split(work.settings().batch_size):
        if work.settings().augment:
            side = x.shape[1] - 8
            windows = x.unfold(1, side, 1).unfold(2, side, 1).permute(0, 1, 2, 4, 5, 3)
            top, left = torch.randint(9, (2, len(rows)))
            batch = windows[rows, top, left].contiguous()
            mirrored = torch.rand(len(rows)) < 0.5
            batch[mirrored] = batch[mirrored].flip(2)
        else:
            batch = x.index_select(0, rows)
        yield batch.permute(0, 3, 1, 2), y[rows]


@functools.cache
def test_set() -> Batch:
    x, y = _tensors(work.array("x_test"), work.array("y_test"))
    return x.permute(0, 3, 1, 2), y


def evaluation_batch_size() -> int:
    return _EVALUATION_BATCH[work.settings().model]


@functools.cache
def _client_tensors(client: int) -> Batch:
    rows = work.array("rows")[client]
    margin = 4 * work.settings().augment
    padding = [(0, 0), (margin, margin), (margin, margin), (0, 0)]
    return _tensors(np.pad(work.array("x")[rows], padding), work.array("y")[rows])


def _tensors(x: np.ndarray, y: np.ndarray) -> Batch:
    return torch.tensor(x).float().div_(127.5).sub_(1), torch.tensor(y).long()
