"""Measures Muster beside its peers, and exits 1 if a target is missed."""

import argparse
import sys
import tempfile
from pathlib import Path

import launching
import training
from measure import Bench

ON_THE_CPU = [
    launching.startup,
    launching.failures,
    launching.gathering,
    launching.output,
    launching.doctor,
    training.main_job,
    training.cpu,
    training.loading,
    training.all_reduce,
]


def main() -> int:
    parts = {part.__name__: part for part in [*ON_THE_CPU, training.gpu]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--muster", type=Path, required=True)
    parser.add_argument("--python", required=True, help="one that has PyTorch")
    parser.add_argument("--peers-python", default=sys.executable, help="one that has pandas")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", choices=parts, action="append")
    args = parser.parse_args()

    missed = False
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(str(args.muster.resolve()), args.python, args.peers_python, args.data, Path(scratch), args.rounds)
        for part in [parts[name] for name in args.only] if args.only else ON_THE_CPU:
            for row in part(bench):
                print(row, flush=True)
                missed |= row.missed
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
