"""Usage: python3 -m gpu_check.reference MUSTER FOLDER. Writes the sample data, and the CPU's weights for it."""

import subprocess
import sys
from pathlib import Path

from gpu_check import sample


def main(muster: str, folder: Path) -> None:
    folder.mkdir()
    sample.write_images(folder / "data")
    command = [muster, "train", "--data", str(folder / "data"), *sample.JOB, "--device", "cpu", "--procs-per-node", "1"]
    subprocess.run([*command, "--output", str(folder / "cpu")], check=True, stdout=subprocess.DEVNULL, timeout=120)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
