"""Times PyTorch on the networks of `tensorf bench mlp`, on a GPU, by the same method.

    python3 commands/bench/peers/mlp_pytorch.py [WIDTHS ...]        as in 784-256-128-10

Each network runs as it stands and through torch.compile, both in a CUDA graph of several passes,
which walk through a pool of Gaussian inputs. TF32 is off.
"""

import statistics
import sys
from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

NETWORKS = ["784-256-128-10", "48-512-256-128-24", "64-64-64-64-16"]
BATCHES = [1, 64, 1024, 10_000, 262_144]
TURNS = 15


def network(widths: list[int], dtype: torch.dtype) -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in pairwise(widths):
        linear = nn.Linear(inputs, outputs)
        nn.init.kaiming_normal_(linear.weight)
        layers += [linear, nn.ReLU()]
    return nn.Sequential(*layers[:-1]).to("cuda", dtype).eval()


def microseconds(forward: Callable[[Tensor], Tensor], pool: Tensor, batch: int) -> float:
    passes = min(max(400_000 // batch, 3), 32)
    step = (batch + 15) // 16 * 16
    places = len(pool) // step
    inputs = [pool[turn % places * step :][:batch] for turn in range(passes)]
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        for x in inputs[:2]:  # compiles, and makes cuBLAS's plans
            forward(x)
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        for x in inputs:
            forward(x)

    times = []
    for _ in range(TURNS):
        start, stop = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()  # keeps the GPU busy while the rest is queued
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times.append(1000 * float(start.elapsed_time(stop)) / passes)
    return statistics.median(times)


@torch.no_grad()
def main() -> None:
    if not torch.cuda.is_available():
        sys.exit("this needs a GPU, and a PyTorch with CUDA")
    torch.set_float32_matmul_precision("highest")
    print(f"PyTorch {torch.__version__} on {torch.cuda.get_device_name()}, in us")
    for name in sys.argv[1:] or NETWORKS:
        widths = [int(width) for width in name.split("-")]
        for label, dtype in (("f32", torch.float32), ("f16", torch.float16)):
            module = network(widths, dtype)
            pool = torch.randn(790_000, widths[0], device="cuda", dtype=dtype)
            torch.compiler.reset()
            compiled = torch.compile(module, dynamic=False)
            for batch in BATCHES:
                plain, fused = (microseconds(f, pool, batch) for f in (module, compiled))
                print(f"{name}, {label}, batch {batch}: {plain:.1f} plain, {fused:.1f} compiled")


if __name__ == "__main__":
    main()
