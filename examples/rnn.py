"""Writes the inputs of rnn.cpp, and what PyTorch makes of them.

python3 examples/rnn.py tests/fixtures/rnn
"""

import sys
from pathlib import Path

import numpy as np
import torch

TIMES, BATCH, INPUTS, HIDDEN = 6, 3, 5, 7


def main(folder: Path) -> None:
    torch.manual_seed(1)
    rnn = torch.nn.RNN(INPUTS, HIDDEN, nonlinearity="relu")
    x = torch.randn(TIMES, BATCH, INPUTS)
    h, _ = rnn(x)
    h.square().sum().backward()

    # nn.RNN hides the values before its ReLU, so a second pass finds their gradient.
    bias = (rnn.bias_ih_l0 + rnn.bias_hh_l0).detach()
    before = (x @ rnn.weight_ih_l0.T + bias).detach().requires_grad_()
    state, loss = torch.zeros(BATCH, HIDDEN), torch.zeros(())
    for step in before:
        state = torch.relu(step + state @ rnn.weight_hh_l0.detach().T)
        loss = loss + state.square().sum()
    (delta,) = torch.autograd.grad(loss, before)

    tensors = {
        "x": x,
        "weights": torch.cat([rnn.weight_ih_l0, rnn.weight_hh_l0], dim=1),
        "bias": bias,
        "h": h,
        "delta": delta,
        "gradient": rnn.weight_hh_l0.grad,
    }
    folder.mkdir(parents=True, exist_ok=True)
    for name, tensor in tensors.items():
        np.save(folder / f"{name}.npy", tensor.detach().numpy())


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
