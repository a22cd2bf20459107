"""Measures Muster beside its peers, and exits 1 if a target is missed."""

import argparse
import json
import math
import os
import sys
import tempfile
import time
from pathlib import Path

import accuracy
import launching
import recovering
import tables
import training
import unlucky
import watching
from measure import Bench, CommandFailed, Row

ON_THE_CPU = [
    launching.startup,
    launching.hook,
    launching.hooked_step,
    launching.failures,
    launching.gathering,
    launching.output,
    launching.doctor,
    launching.preflight,
    recovering.crash,
    recovering.node_loss,
    unlucky.goodput,
    watching.watched,
    watching.hang_report,
    watching.status,
    training.main_job,
    training.cpu,
    training.cpu_bf16,
    accuracy.accuracy,
    tables.loading,
    tables.scaling,
    training.all_reduce,
]
ON_A_GPU = [training.gpu_default, training.gpu_small, training.gpu_wide]


def main() -> int:
    parts = {part.__name__: part for part in [*ON_THE_CPU, *ON_A_GPU]}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--muster", type=Path, required=True)
    parser.add_argument("--earlier", help="the full path of another muster, such as a release's, to race on the CPU")
    parser.add_argument("--python", required=True, help="the full path of one that has PyTorch")
    parser.add_argument("--peers-python", default=sys.executable, help="likewise, with pandas")
    parser.add_argument("--ft-launcher", help="the full path of NVIDIA's, which then joins the race for goodput")
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument(
        "--seconds", type=float, default=math.inf, help="training races get fewer rounds to end by then"
    )
    parser.add_argument("--only", choices=parts, action="append")
    parser.add_argument("--json", type=os.path.abspath, help="a file for the rows")
    parser.add_argument("--rehearse", action="store_true", help="only try the GPU's parts out, with PyTorch on the CPU")
    args = parser.parse_args()

    rows: list[Row] = []
    missed = False
    deadline = time.monotonic() + args.seconds
    with tempfile.TemporaryDirectory() as scratch:
        muster, data = str(args.muster.resolve()), str(args.data.resolve())
        bench = Bench(muster, args.python, args.peers_python, data, Path(scratch), args.rounds, deadline, args.earlier)
        bench.ft_launcher = args.ft_launcher
        bench.is_rehearsal = args.rehearse
        os.chdir(scratch)  # Jobs leave their logs in the working folder.
        for part in [parts[name] for name in args.only] if args.only else ON_THE_CPU:
            try:
                for row in part(bench):
                    print(row, flush=True)
                    rows.append(row)
                    missed |= row.missed
            except CommandFailed as failure:
                print(f"{part.__name__}: {failure}", flush=True)
                missed = True
    if args.json:
        Path(args.json).write_text(json.dumps([row.as_json() for row in rows]))
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
