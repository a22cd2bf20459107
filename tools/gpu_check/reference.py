"""Usage: python3 -m gpu_check.reference MUSTER FOLDER. Writes the sample data, and the CPU's weights for it."""

import subprocess
import sys
from pathlib import Path

from gpu_check import sample


def main(muster: str, folder: Path) -> None:
    folder.mkdir()
    sample.write_images(folder / "data")
    # The shops outnumber a batch's rows, and the colours do not, which the GPU treats differently.
    sample.write_table(folder / "table.csv", rows=600, shops=80)
    for data, job, output in (("data", sample.JOB, "cpu"), ("table.csv", sample.TABULAR_JOB, "cpu-tabular")):
        command = [muster, "train", "--data", str(folder / data), *job, "--device", "cpu", "--procs-per-node", "1"]
        subprocess.run([*command, "--output", str(folder / output)], check=True, stdout=subprocess.DEVNULL, timeout=120)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
