"""Usage: copy_licence.py ENVIRONMENT LIBRARY FOLDER. Copies the licence of the conda package that has the library."""

import json
import shutil
import sys
from pathlib import Path


def copy_licence(environment: Path, library: str, folder: Path) -> None:
    packages = (json.loads(record.read_text()) for record in environment.glob("conda-meta/*.json"))
    owner = next(package for package in packages if f"lib/{library}" in package["files"])
    shutil.copytree(Path(owner["link"]["source"], "info/licenses"), folder / owner["name"], dirs_exist_ok=True)


if __name__ == "__main__":
    copy_licence(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
