"""PyTorch networks for the tests of more than one route."""

import math

import torch
from torch import nn
from torch.nn import functional as F


def trained(module):
    """Gives the norms other values than their defaults, and keeps a deep signal from fading."""
    with torch.no_grad():
        for part in module.modules():
            if isinstance(part, nn.Linear):
                nn.init.kaiming_normal_(part.weight)
            if isinstance(part, nn.BatchNorm1d | nn.LayerNorm):
                for tensor in [*part.parameters(), *part.buffers()]:
                    if tensor.is_floating_point():
                        tensor.uniform_(0.5, 1.5)
    return module.eval()


class Around(nn.Module):
    """6-8-3, with any function between the layers, and others before and after them."""

    def __init__(self, between=F.relu, before=None, after=None):
        super().__init__()
        self.last, self.first = nn.Linear(8, 3), nn.Linear(6, 8)  # not in the order of use
        self.between = between
        self.before, self.after = before or nn.Identity(), after or nn.Identity()

    def forward(self, x):
        return self.after(self.last(self.between(self.first(self.before(x)))))


def spelt_out_layer_norm(x):
    centred = x - x.mean(-1, keepdim=True)
    return centred / torch.sqrt(centred.pow(2).mean(-1, keepdim=True) + 1e-3)


def spelt_out_gelu_tanh(x):
    return 0.5 * x * (1 + torch.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def every_layer():
    """Takes (rows, 1, 2, 3)."""
    network = nn.Sequential(nn.Flatten(), nn.BatchNorm1d(6), nn.Linear(6, 8, bias=False))
    network.extend([nn.BatchNorm1d(8), nn.ReLU(), nn.BatchNorm1d(8), nn.Dropout()])
    for middle in nn.LeakyReLU(0.2), nn.ELU(0.7), nn.GELU(), nn.GELU("tanh"), nn.SiLU():
        network.extend([nn.Linear(8, 8), middle])
    network.extend([nn.LayerNorm(8, eps=1e-3), nn.Tanh(), nn.Sigmoid()])
    return trained(network.extend([nn.Linear(8, 3), nn.LogSoftmax(1)]))


EVERY_LAYER = (
    "linear+relu linear+leaky_relu linear+elu linear+gelu linear+gelu_tanh linear+silu "
    "layer_norm+tanh scale+sigmoid linear log_softmax"
)
