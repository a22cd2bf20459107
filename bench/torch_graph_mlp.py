"""The strongest PyTorch baseline on one GPU: the whole step in one CUDA graph, from choosing the rows to AdamW.

It takes torch_ddp_mlp.py's options, and prints the same line. On the CPU, which has no graphs, it calls the same step.
"""

import json
import statistics
import time
from collections.abc import Callable

import torch
from torch_ddp_mlp import build_mlp, load_split, parse_args

WARM_UP_STEPS = 3


def record(step: Callable[[], None]) -> Callable[[], None]:
    """Returns what replays the step. The steps before it make the optimizer's state and the libraries' workspaces."""
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(WARM_UP_STEPS):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return graph.replay


def main() -> None:
    args = parse_args()
    device = torch.device(args.device)
    on_gpu = args.device == "cuda"
    torch.backends.cuda.matmul.allow_tf32 = args.precision != "fp32"
    train_x, train_y = load_split(args.data, "train", device)
    test_x, test_y = load_split(args.data, "t10k", device)

    torch.manual_seed(0)
    mlp = build_mlp([784, *map(int, args.hidden.split(",")), 10]).to(device)
    optimizer = torch.optim.AdamW(mlp.parameters(), lr=args.learning_rate, fused=True, capturable=on_gpu)

    # A graph's addresses are fixed, so the step finds its rows through a cursor on the device.
    steps = len(train_x) // args.batch_size
    order = torch.arange(steps * args.batch_size, device=device).view(steps, -1)
    cursor = torch.zeros(1, dtype=torch.long, device=device)

    def step() -> None:
        rows = order.index_select(0, cursor).view(-1)
        optimizer.zero_grad(set_to_none=True)
        with torch.autocast(device.type, torch.bfloat16, enabled=args.precision == "bf16", cache_enabled=False):
            loss = torch.nn.functional.cross_entropy(mlp(train_x.index_select(0, rows)), train_y.index_select(0, rows))
        loss.backward()
        optimizer.step()
        cursor.add_(1)

    take_step = record(step) if on_gpu else step
    seconds = []
    for _ in range(args.epochs):
        start = time.perf_counter()
        order.copy_(torch.randperm(len(train_x), device=device)[: order.numel()].view_as(order))
        cursor.zero_()
        for _ in range(steps):
            take_step()
        if on_gpu:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)

    with torch.no_grad():
        accuracy = (mlp(test_x).argmax(1) == test_y).float().mean().item()
    rate = order.numel() / statistics.median(seconds[1:] or seconds)
    print(json.dumps({"world_size": 1, "samples_per_second": round(rate), "accuracy": round(accuracy, 4)}))


if __name__ == "__main__":
    main()
