"""Usage: copy_licence.py ENVIRONMENT LIBRARY FOLDER. Copies the licence of the conda package that has the library.

It also writes where the library's source is, which the GPL and the LGPL ask of whoever passes a library on.
"""

import json
import re
import shutil
import sys
from pathlib import Path


def source_notice(library: str, package: dict[str, str], recipe: Path) -> str:
    texts = (file.read_text() for file in sorted(recipe.glob("**/*.yaml")))
    archives = re.findall(r"https?://[^\s{}]+\.(?:tar\.\w+|tgz|zip)", "".join(texts))
    lines = [
        f"{library} is from conda-forge's package {package['name']} {package['version']}, build {package['build']}.",
        f"Licence: {package['license']}",
        "The package's info/recipe folder has the scripts and patches with which it was built.",
        *(f"Source: {archive}" for archive in dict.fromkeys(archives)),
    ]
    return "\n".join(lines) + "\n"


def copy_licence(environment: Path, library: str, folder: Path) -> None:
    packages = (json.loads(record.read_text()) for record in environment.glob("conda-meta/*.json"))
    owner = next(package for package in packages if any(Path(file).name == library for file in package["files"]))
    info, copy = Path(owner["link"]["source"], "info"), folder / owner["name"]
    # Most packages keep their licence beside their recipe. GCC's install it.
    installed = [environment / file for file in owner["files"] if file.startswith("share/licenses/")]
    licences = [file for file in [*info.glob("licenses/**/*"), *installed] if file.is_file()]
    if not licences:
        sys.exit(f"copy_licence: the package {owner['name']} has no licence to pass on with {library}")
    copy.mkdir(parents=True, exist_ok=True)
    for licence in licences:
        shutil.copy(licence, copy)
    with (copy / "SOURCE.txt").open("a") as notices:  # A package may have several libraries.
        notices.write(source_notice(library, owner, info / "recipe"))


if __name__ == "__main__":
    copy_licence(Path(sys.argv[1]), sys.argv[2], Path(sys.argv[3]))
