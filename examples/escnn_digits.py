"""The layers of specs/c8_cnn.yaml in escnn, with that library's own filters and first weights."""

import torch
import torch.nn.functional as F
from escnn import gspaces
from escnn import nn as enn
from torch import Tensor, nn

SPACE = gspaces.rot2dOnR2(8)


def fields(count: int) -> enn.FieldType:
    return enn.FieldType(SPACE, count * [SPACE.regular_repr])


def blocks(first: enn.FieldType, *counts: int) -> enn.SequentialModule:
    layers = []
    for given, wanted in zip([first, *map(fields, counts)], map(fields, counts), strict=False):
        convolution = enn.R2Conv(given, wanted, 5, padding=2, bias=False)
        layers += [convolution, enn.InnerBatchNorm(wanted), enn.ReLU(wanted)]
    return enn.SequentialModule(*layers)


class EscnnNetwork(nn.Module):
    def __init__(self, width: int, classes: int = 10) -> None:
        super().__init__()
        self.fine = blocks(enn.FieldType(SPACE, [SPACE.trivial_repr]), width)
        self.middle = blocks(fields(width), 3 * width // 2, 3 * width // 2)
        self.coarse = blocks(fields(3 * width // 2), 2 * width, 4 * width)
        self.group_pool = enn.GroupPooling(fields(4 * width))
        self.head = nn.Sequential(nn.BatchNorm1d(4 * width), nn.Linear(4 * width, classes))

    def forward(self, x: Tensor) -> Tensor:
        taps = x.new_tensor([1, 2, 1]) / 4
        for stage in (self.fine, self.middle):
            x = stage(stage.in_type(x)).tensor
            blur = torch.outer(taps, taps).expand(x.shape[1], 1, 3, 3)
            x = F.avg_pool2d(F.conv2d(x, blur, padding=1, groups=x.shape[1]), 2)
        x = self.group_pool(self.coarse(self.coarse.in_type(x))).tensor
        return self.head(x.mean((2, 3)))
