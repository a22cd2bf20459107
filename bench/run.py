"""Measures Muster beside torchrun, mpirun and PyTorch, and exits 1 if a target is missed."""

import argparse
import json
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from measure import DEADLINE, ENV, free_port, interleave, launcher_pss_mb, median_ratio, output_of, seconds_of

DATA = "/usr/share/datasets/fashion-mnist"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "oob_tcp_if_include", "lo", "-np", "2"]


@dataclass
class Row:
    name: str
    value: float
    unit: str = ""
    at_least: float | None = None
    at_most: float | None = None

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and not self.value >= self.at_least
        return too_low or (self.at_most is not None and not self.value <= self.at_most)

    def __str__(self) -> str:
        target = "" if self.at_least is None else f"at least {self.at_least:g}"
        target += "" if self.at_most is None else f"at most {self.at_most:g}"
        return f"{self.name:<52}{self.value:>10.5g} {self.unit:<10}{target}{'  MISSED' if self.missed else ''}"


@dataclass
class Bench:
    muster: str
    python: str
    scratch: Path
    rounds: int

    def launcher(self) -> list[str]:
        return [self.muster, "run", "--procs-per-node", "2", "--"]

    def torchrun(self, *options: str) -> list[str]:
        place = ["--master-addr", "127.0.0.1", "--master-port", str(free_port())]
        return [self.python, "-m", "torch.distributed.run", "--nproc-per-node", "2", *place, *options]

    def startup(self) -> Iterator[Row]:
        seconds = interleave(
            3 * self.rounds,
            {
                "muster": lambda: seconds_of([*self.launcher(), "/bin/true"]),
                "torchrun": lambda: seconds_of([*self.torchrun("--no-python"), "/bin/true"]),
                "mpirun": lambda: seconds_of([*MPIRUN, "/bin/true"]),
            },
        )
        for name, samples in seconds.items():
            yield Row(f"start 2 workers: {name}", 1000 * statistics.median(samples), "ms")
        yield Row("  torchrun / muster", median_ratio(seconds["torchrun"], seconds["muster"]), at_least=100)
        yield Row("  mpirun / muster", median_ratio(seconds["mpirun"], seconds["muster"]), at_least=4)
        yield Row("launcher's PSS: muster", launcher_pss_mb(self.launcher(), 2), "MB", at_most=10)
        yield Row("launcher's PSS: torchrun", launcher_pss_mb(self.torchrun("--no-python"), 2), "MB")
        yield Row("launcher's PSS: mpirun", launcher_pss_mb(MPIRUN, 2), "MB")

    def training(self) -> Iterator[Row]:
        options = ["--data", DATA, "--hidden", "512,256", "--epochs", "3", "--device", "cpu"]
        accuracy: dict[str, float] = {}

        def rate(name: str, report: str) -> float:
            result = json.loads(report)
            assert result["world_size"] == 2, result
            accuracy[name] = result["accuracy"]
            return float(result["samples_per_second"])

        def ours() -> float:
            emulate = [self.muster, "emulate", "--platform", "vertex", "--nodes", "2", "--"]
            output_of([*emulate, "muster", "train", *options, "--output", str(self.scratch)])
            return rate("muster", (self.scratch / "metrics.json").read_text())

        def pytorch() -> float:
            return rate(
                "PyTorch", output_of([*self.torchrun(), str(Path(__file__).with_name("torch_ddp_mlp.py")), *options])
            )

        rates = interleave(self.rounds, {"muster": ours, "PyTorch": pytorch})
        for name, samples in rates.items():
            yield Row(f"train with 2 ranks: {name}", statistics.median(samples), "samples/s")
            yield Row("  accuracy", accuracy[name], at_least=0.85 if name == "muster" else None)
        yield Row("  muster / PyTorch", median_ratio(rates["muster"], rates["PyTorch"]), at_least=1.2)

    def after_a_death(self, restarts: int) -> float:
        """From the last act of a worker on node 1 until both replicas have exited, or both workers run again."""
        ready = self.scratch / f"ready-{time.time_ns()}"
        script = f"""[ $MUSTER_ATTEMPT = 1 ] && exec date +again=%s.%N
            [ $RANK = 0 ] && touch {ready} && exec sleep 600
            until [ -e {ready} ]; do sleep 0.01; done; date +death=%s.%N; exit 1"""
        common = [
            "--nodes",
            "2",
            "--leader",
            f"127.0.0.1:{free_port()}",
            "--max-restarts",
            str(restarts),
            "sh",
            "-c",
            script,
        ]
        replicas = [
            subprocess.Popen(
                [self.muster, "run", "--node-rank", node, *common],
                env=ENV,
                text=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
            )
            for node in "01"
        ]
        output = "".join(replica.communicate(timeout=DEADLINE)[0] for replica in replicas)
        exited = time.time()
        assert [replica.returncode for replica in replicas] == [1 - restarts] * 2
        end = max(map(float, re.findall(r"again=(\S+)", output))) if restarts else exited
        return end - float(re.findall(r"death=(\S+)", output)[0])

    def failures(self) -> Iterator[Row]:
        seconds = interleave(
            3 * self.rounds,
            {"all have exited": lambda: self.after_a_death(0), "all run again": lambda: self.after_a_death(1)},
        )
        for name, samples in seconds.items():
            yield Row(f"from a worker's death until {name}", 1000 * statistics.median(samples), "ms", at_most=250)

    def gathering(self) -> Iterator[Row]:
        command = [self.muster, "emulate", "--platform", "local", "--nodes", "256", "--", "muster", "run", "true"]
        seconds = [seconds_of(command) for _ in range(self.rounds)]
        yield Row("256 replicas start, gather, run and end", statistics.median(seconds), "s", at_most=3)

    def output(self) -> Iterator[Row]:
        lines, payload, log = 1_000_000, self.scratch / "payload", self.scratch / "log"
        payload.write_bytes((b"x" * 99 + b"\n") * lines)

        def megabytes_per_second(launcher: list[str]) -> float:
            """From the first worker's start, so that the launcher's own start-up does not count."""
            with log.open("wb") as file:
                command = [*launcher, "sh", "-c", f"date +start=%s.%N; exec cat {payload}"]
                subprocess.run(command, env=ENV, stdout=file, stderr=subprocess.DEVNULL, check=True, timeout=DEADLINE)
            end, text = time.time(), log.read_bytes()
            assert text.count(b"x" * 99 + b"\n") == 2 * lines
            return 2 * lines * 100 / 1e6 / (end - min(map(float, re.findall(rb"start=(\S+)", text))))

        tee = ["--no-python", "--tee", "3", "--log-dir", str(self.scratch / "torchrun")]
        rates = interleave(
            self.rounds,
            {
                "muster": lambda: megabytes_per_second(self.launcher()),
                "torchrun": lambda: megabytes_per_second(self.torchrun(*tee)),
            },
        )
        for name, samples in rates.items():
            yield Row(f"labelled output: {name}", statistics.median(samples), "MB/s")
        yield Row("  muster / torchrun", median_ratio(rates["muster"], rates["torchrun"]), at_least=5)


def main() -> int:
    parts = {
        part.__name__: part for part in (Bench.startup, Bench.training, Bench.failures, Bench.gathering, Bench.output)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--muster", type=Path, required=True)
    parser.add_argument("--torch", type=Path, required=True, help="an environment that has PyTorch")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=parts, action="append")
    args = parser.parse_args()

    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(str(args.muster.resolve()), str(args.torch / "bin/python"), Path(scratch), args.rounds)
        for name in args.only or parts:
            for row in parts[name](bench):
                print(row, flush=True)
                missed |= row.missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
