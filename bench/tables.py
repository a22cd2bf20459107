"""The trainer's loading beside pandas, and how its time and memory grow with a table."""

import random
import re
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from measure import Bench, Row, interleave, median_ratio, output_of
from training import our_job


def train_for_an_epoch(bench: Bench, ranks: int, *options: str) -> tuple[str, float]:
    """The job's output, and the peak memory of its largest rank in MB."""
    peak = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); "
    peak += "print('peak', r.getrusage(-1)[2])"
    job = our_job(bench, *options, "--epochs", "1", "--device", "cpu")
    output = output_of([bench.muster, "run", "--procs-per-node", str(ranks), "python3", "-c", peak, *job])
    return output, max(map(int, re.findall(r"peak (\d+)", output))) * 1024 / 1e6


def write_table(path: Path, rows: int) -> None:
    """Sixteen numbers and three categories with gaps, an id, and 300 classes."""
    chance = random.Random(1)

    def cell(make: Callable[[], str]) -> str:
        return "" if chance.random() < 0.02 else make()

    def tail() -> str:
        numbers = [cell(lambda: f"{chance.gauss(0, 100):.4f}") for _ in range(16)]
        categories = [cell(lambda: f"kind{chance.randrange(30)}") for _ in range(3)]
        return ",".join([*numbers, *categories, f"class{chance.randrange(300)}"])

    tails = [tail() for _ in range(50_000)]
    with path.open("w") as file:
        print("id", *(f"c{at}" for at in range(19)), "label", sep=",", file=file)
        file.writelines(f"u{row},{chance.choice(tails)}\n" for row in range(rows))


def loading(bench: Bench) -> Iterator[Row]:
    table = bench.scratch / "table.csv"
    megabytes: dict[int, float] = {}

    def ours(ranks: int, model: str = "tabular") -> float:
        options = ["--data", str(table), "--hidden", "8", "--model", model]
        output, megabytes[ranks] = train_for_an_epoch(bench, ranks, *options)
        return float(re.findall(r"loaded the data in (\S+) s", output)[0])

    def pandas() -> float:
        script = (
            "import pandas, sys, time; t = time.time(); table = pandas.read_csv(sys.argv[1]); print(time.time() - t)"
        )
        return float(output_of([bench.peers_python, "-c", script, str(table)]))

    for rows in (200_000, 2_000_000):
        write_table(table, rows)
        seconds = interleave(
            bench.rounds, {"mlp": partial(ours, 1, "mlp"), "tabular": partial(ours, 1), "pandas": pandas}
        )
        for name, samples in seconds.items():
            yield Row(f"load {rows:,} rows: {name}", statistics.median(samples), "s")
        yield Row("  pandas / mlp", median_ratio(seconds["pandas"], seconds["mlp"]), at_least=1)
        yield Row("  pandas / tabular, which also bins", median_ratio(seconds["pandas"], seconds["tabular"]))
        ours(2)
        ours(4)
        for ranks, size in megabytes.items():
            yield Row(f"  peak memory of a rank, with {ranks}", size, "MB")


def write_shaped_table(path: Path, rows: int, columns: int, texts: int) -> None:
    """Every fourth column has that many texts, and the others have numbers."""
    chance = random.Random(1)

    def line() -> str:
        cells = [f"{chance.gauss(0, 100):.3f}" if at % 4 else f"kind{chance.randrange(texts)}" for at in range(columns)]
        return ",".join([*cells, f"class{chance.randrange(3)}"]) + "\n"

    lines = [line() for _ in range(5000)]
    with path.open("w") as file:
        print(*(f"c{at}" for at in range(columns)), "label", sep=",", file=file)
        file.writelines(chance.choices(lines, k=rows))


def scaling(bench: Bench) -> Iterator[Row]:
    """Loading, one epoch of the tabular model, and saving."""
    shapes = {
        "100,000 x 40": (100_000, 40, 400),
        "10 x the rows": (1_000_000, 40, 400),
        "10 x the columns": (100_000, 400, 400),
        "10 x the distinct texts": (100_000, 40, 4000),
    }
    megabytes: dict[str, float] = {}

    def seconds_for(name: str) -> float:
        start = time.monotonic()
        _, megabytes[name] = train_for_an_epoch(bench, 1, "--data", str(bench.scratch / name), "--model", "tabular")
        return time.monotonic() - start

    for name, shape in shapes.items():
        write_shaped_table(bench.scratch / name, *shape)
    seconds = interleave(bench.rounds, {name: partial(seconds_for, name) for name in shapes})
    base, *larger = shapes
    yield Row(f"a table of {base}: time", statistics.median(seconds[base]), "s")
    yield Row("  peak memory", megabytes[base], "MB")
    for name in larger:
        yield Row(f"  {name}: time over that", median_ratio(seconds[name], seconds[base]), at_most=10)
        yield Row(f"  {name}: memory over that", megabytes[name] / megabytes[base], at_most=10)
