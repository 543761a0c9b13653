"""64 decoded uint8 images to one normalised NCHW float32 batch. Needs PyTorch."""

from functools import partial

import numpy as np
import torch
from timing import race
from torch.utils.data import DataLoader, default_collate

import catenate as ct

MEAN = torch.tensor([123.7, 116.3, 103.5]).view(3, 1, 1)
STD = torch.tensor([58.4, 57.1, 57.4]).view(3, 1, 1)

with_catenate = partial(ct.collate, to="torch", fields={(): ct.Field(dtype="float32", order="C", mean=MEAN, std=STD)})


def per_sample(images):
    return default_collate([image.contiguous().float().sub_(MEAN).div_(STD) for image in images])


def by_hand(images):
    batch = torch.empty(len(images), *images[0].shape)
    for row, image in zip(batch, images):
        row.copy_(image).sub_(MEAN).div_(STD)
    return batch


def epoch(images, collate):
    for _ in DataLoader(images * 20, len(images), num_workers=2, collate_fn=collate):
        pass


if __name__ == "__main__":
    decoded = np.random.default_rng(0).integers(0, 256, (64, 224, 224, 3), np.uint8)
    images = [torch.from_numpy(image).permute(2, 0, 1) for image in decoded]
    ways = {"catenate": with_catenate, "per_sample_and_default_collate": per_sample, "preallocated_by_hand": by_hand}
    assert all(torch.equal(way(images), by_hand(images)) for way in ways.values())
    race("One batch", 9, **{name: partial(way, images) for name, way in ways.items()})
    race(
        "20 batches through two DataLoader workers",
        3,
        **{name: partial(epoch, images, way) for name, way in ways.items()},
    )
