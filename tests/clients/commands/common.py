"""What the commands of test_differential.py share. None of them knows of Muster."""

import json
import signal
import sys
import time
from pathlib import Path

signals = []


def note_signals():
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(number, lambda number, _: signals.append(signal.Signals(number).name))


def await_signal_if_asked():
    if "--until-signal" not in sys.argv:
        return
    sys.stdout.write("ready\n")
    sys.stdout.flush()
    while not signals:
        time.sleep(0.01)


def finish(name, rank, world_size, value):
    result = {"name": name, "rank": rank, "world_size": world_size, "value": round(float(value), 4), "signals": signals}
    Path(f"{name}-{rank}.json").write_text(json.dumps(result))
    sys.stdout.write(f"RESULT {json.dumps(result)}\n")


def model_and_rows():
    import torch

    torch.manual_seed(0)
    return torch.nn.Linear(4, 1), torch.randn(16, 4)


def fit(model, rows):
    import torch

    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for _ in range(5):
        optimizer.zero_grad()
        loss = model(rows).square().mean()
        loss.backward()
        optimizer.step()
    return loss.item()


note_signals()
