"""Decides which modules a standby interpreter may run ahead of time.

They are the standard library, the files of the distributions listed here, the packages of --standby-import, and the
files of the distributions that any of these require. A module's name proves nothing, since a user's project may have a
module of the same name as a framework's optional import. So the installer's metadata decides, and it is read here by
hand, since importlib.metadata imports dozens of modules that one of the user's might be named after.
"""

from __future__ import annotations

import os
import sys

from muster_imports import is_standard

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec

FRAMEWORKS = """accelerate datasets flax jax keras lightning numpy optax pandas peft pytorch-lightning scikit-learn
    scipy tensorflow tensorflow-cpu torch torchaudio torchmetrics torchvision transformers"""
# The frameworks and their requirements import these if they happen to be installed.
OPTIONAL_IMPORTS = """backports-zstd bottleneck brotli brotlicffi cffi chardet click cloudpickle colorama cryptography
    defusedxml dill gmpy2 h2 importlib-metadata lz4 matplotlib numexpr nvidia-ml-py opt-einsum optree pillow protobuf
    psutil pydantic pysocks pytz rich sentencepiece setuptools simplejson tabulate tblib triton zstandard"""
# These parts of the standard library print, open a browser or a window, or run tests when they are imported.
STANDARD_PROGRAMS = ("__hello__", "__phello__", "antigravity", "idlelib", "test", "this", "turtledemo")
# PyTorch writes this module from a template of its own, into a temporary folder.
GENERATED_BY_TORCH = "_remote_module_non_scriptable"
BUILT_IN_ORIGINS = ("built-in", "frozen")


def read_lines(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read()).splitlines()
    except OSError:
        return []


def normalized(name: str) -> str:
    return name.strip().lower().replace("_", "-").replace(".", "-")


def parse_requirement(text: str) -> list[tuple[str, str]]:
    """Makes [("fsspec", ""), ("fsspec", "http")] of "fsspec[http] >=2022.5"."""
    for separator in "<>=!~(@;":
        text = text.partition(separator)[0]
    name, _, extras = text.replace("]", "").partition("[")
    return [(normalized(name), normalized(extra)) for extra in ["", *extras.split(",")]]


def extra_of(marker: str) -> str:
    """Makes "http" of `python_version > "3.8" and extra == "http"`."""
    quoted = marker.replace(" ", "").replace("'", '"').partition('extra=="')[2]
    return normalized(quoted.partition('"')[0])


def metadata_folders(search_path: list[str]) -> list[str]:
    folders = []
    for entry in search_path:
        try:
            names = sorted(os.listdir(entry))
        except OSError:
            continue
        folders += [os.path.join(entry, name) for name in names if name.endswith((".dist-info", ".egg-info"))]
    return folders


class Distribution:
    """What an installer has put in place, by a folder such as site-packages/torch-2.13.0.dist-info."""

    def __init__(self, folder: str) -> None:
        self.folder = folder
        self.root, base_name = os.path.split(folder)
        self.name = normalized(os.path.splitext(base_name)[0].partition("-")[0])

    def read(self, file: str) -> list[str]:
        return read_lines(os.path.join(self.folder, file))

    def is_from_local_folder(self) -> bool:
        """It is then the user's, whatever its name. Conda's packages name the folder in which they were built."""
        return self.read("INSTALLER") != ["conda"] and '"dir_info"' in "".join(self.read("direct_url.json"))

    def requirements(self, extra: str) -> list[tuple[str, str]]:
        """Those of one extra, or for "" the unconditional ones. The two formats are:

        METADATA:      Requires-Dist: aiohttp>=4; extra == "http"
        requires.txt:  [http:python_version > "3.8"]
                       aiohttp>=4
        """
        found = []
        for line in self.read("METADATA"):
            if not line:
                break  # The description follows.
            field, _, text = line.partition(":")
            if field == "Requires-Dist" and extra_of(text.partition(";")[2]) == extra:
                found += parse_requirement(text)
        section = ""
        for line in self.read("requires.txt"):
            if line.startswith("["):
                section = normalized(line.strip("[]").partition(":")[0])
            elif line and section == extra:
                found += parse_requirement(line)
        return found

    def paths(self) -> list[str]:
        """Its files, or only its top-level modules and folders if it has no RECORD, as Debian's packages do not."""
        names = [line.rsplit(",", 2)[0] for line in self.read("RECORD")]
        if not names:
            names = [name + ending for name in self.read("top_level.txt") for ending in ("/", ".py")]
        return [f"{self.root}/{name}" for name in names if not name.endswith((".pyc", ".h"))]

    def provides(self, package: str) -> bool:
        start = f"{self.root}/{package.replace('.', '/')}"
        return any(path.startswith((start + "/", start + ".")) for path in self.paths())


def paths_with_requirements(names: list[str], installed: list[Distribution]) -> set[str]:
    """An extra counts only where a requirement asks for it, so that `transformers[dev]` does not let everything in."""
    pending = [(name, "") for name in names]
    seen = set()
    paths: set[str] = set()
    while pending:
        name, extra = pending.pop()
        if (name, extra) in seen:
            continue
        seen.add((name, extra))
        for distribution in installed:
            if distribution.name != name:
                continue
            pending += distribution.requirements(extra)
            if not extra:
                paths.update(distribution.paths())
    return paths


def is_among(file: str, paths: set[str]) -> bool:
    folders = (file[: index + 1] for index, letter in enumerate(file) if letter == "/")
    return file in paths or not paths.isdisjoint(folders)


class Harmless:
    """`added` are the names of --standby-import, each that of a package or of a distribution."""

    def __init__(self, added: list[str]) -> None:
        self.added = added
        self.search_path: list[str] = []
        self.folders: list[str] | None = None
        self.listed_paths: set[str] = set()
        self.added_paths: set[str] = set()

    def read_metadata(self) -> None:
        """This waits for the first question, since a program may install its packages before it imports them."""
        if self.folders is not None:
            return
        self.search_path = list(sys.path)
        self.folders = metadata_folders(self.search_path)
        installed = [Distribution(folder) for folder in self.folders]
        added = [distribution for distribution in installed if self.is_added(distribution)]
        eligible = [each for each in installed if each in added or not each.is_from_local_folder()]
        self.listed_paths = paths_with_requirements(FRAMEWORKS.split() + OPTIONAL_IMPORTS.split(), eligible)
        self.added_paths = paths_with_requirements([distribution.name for distribution in added], eligible)

    def is_added(self, distribution: Distribution) -> bool:
        return any(normalized(name) == distribution.name or distribution.provides(name) for name in self.added)

    def is_framework(self, name: str) -> bool:
        return name in self.added or normalized(name) in FRAMEWORKS.split()

    def has_installation_changed(self) -> bool:
        return self.folders is not None and metadata_folders(self.search_path) != self.folders

    def is_listed(self, file: str) -> bool:
        """Whether Muster itself vouches for the file, and not only the user."""
        if is_standard(file):
            return True
        self.read_metadata()
        return is_among(file, self.listed_paths)

    def allows_file(self, name: str, file: str) -> bool:
        if name == GENERATED_BY_TORCH or any(f"{name}.".startswith(f"{package}.") for package in self.added):
            return True
        return self.is_listed(file) or is_among(file, self.added_paths)

    def allows(self, spec: ModuleSpec) -> bool:
        parts = spec.name.split(".")
        if "__main__" in parts or parts[0] in STANDARD_PROGRAMS:
            return False
        if spec.has_location:
            return self.allows_file(spec.name, str(spec.origin))
        # A namespace package has no loader yet, and no code.
        if spec.loader is None or spec.origin in BUILT_IN_ORIGINS:
            return True
        # Some package makes this module up, as six does six.moves, so it is that package's code that would run.
        maker = getattr(spec.loader, "__module__", "")
        maker_file = getattr(sys.modules.get(maker), "__file__", None)
        return maker_file is not None and self.allows_file(maker, maker_file)
