"""Times a whole inference step and a whole training step of two small networks with each join."""

from functools import partial

import torch
from timing import compare
from torch import nn

import catenate as ct


def convolution(inputs, outputs):
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU())


class DenseNet(nn.Module):
    def __init__(self, layers=8, growth=12):
        super().__init__()
        self.stem = convolution(3, 24)
        self.layers = nn.ModuleList(
            nn.Sequential(nn.Conv2d(24 + growth * n, 4 * growth, 1), nn.ReLU(), convolution(4 * growth, growth))
            for n in range(layers)
        )

    def forward(self, x, join):
        features = [self.stem(x)]
        for layer in self.layers:
            features.append(layer(join(features, 1)))
        return join(features, 1).mean((2, 3))


class UNet(nn.Module):
    def __init__(self, widths=(16, 32, 64)):
        super().__init__()
        self.down = nn.ModuleList(map(convolution, (3, *widths), widths))
        self.up = nn.ModuleList(
            convolution(wide + narrow, narrow) for wide, narrow in zip(widths[::-1], widths[-2::-1])
        )

    def forward(self, x, join):
        skips = []
        for layer in self.down:
            skips.append(x := layer(nn.functional.max_pool2d(x, 2) if skips else x))
        for layer, skip in zip(self.up, skips[-2::-1]):
            x = layer(join([nn.functional.interpolate(x, scale_factor=2), skip], 1))
        return x


@torch.no_grad()
def infer(model, images, join):
    return model(images, join)


def train(model, images, join):
    return torch.autograd.grad(model(images, join).square().mean(), list(model.parameters()))


for model, images in [(DenseNet(), torch.rand(32, 3, 32, 32)), (UNet(), torch.rand(8, 3, 128, 128))]:
    for step in (infer, train):
        ours, theirs = (partial(step, model, images, join) for join in (ct.concat, torch.cat))
        compare(f"{type(model).__name__}, {step.__name__}", ours, budget=0.4, torch=theirs)
