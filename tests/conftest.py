import contextlib
import functools
import os
import random
import shutil
import signal
import struct
import tempfile

import harness
import pytest


@pytest.fixture(autouse=True)
def _own_folder_and_processes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with tempfile.TemporaryDirectory(prefix="test-", dir="/tmp") as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        yield
        for pid in harness.live_processes():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        while harness.started:
            popen = harness.started.pop()
            popen.stdin.close()
            popen.wait(harness.DEADLINE)


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    """The prefix of a `cmake --install` that has been moved since."""
    folder = tmp_path_factory.mktemp("installed")
    harness.succeeded(harness.run(["cmake", "--install", harness.BUILD, "--prefix", folder / "first"]))
    return (folder / "first").rename(folder / "moved here")


@pytest.fixture(scope="session")
def build_example(installed, tmp_path_factory):
    """Builds a copy of a folder of examples/ against the installed package, and returns its build folder."""

    @functools.cache
    def build(name):
        source = shutil.copytree(harness.ROOT / "examples" / name, tmp_path_factory.mktemp(name) / "source")
        settings = [f"-DCMAKE_PREFIX_PATH={installed}", f"-DCMAKE_CXX_FLAGS={harness.build_flags()}"]
        harness.succeeded(harness.run(["cmake", "-S", source, "-B", source / "build", *settings]))
        harness.succeeded(harness.run(["cmake", "--build", source / "build"]))
        return source / "build"

    return build


@pytest.fixture
def small_data(tmp_path):
    """IDX files of 4 noisy classes: 1,003 training rows and 200 test rows of 8 x 8 bytes."""
    folder = tmp_path / "data"
    folder.mkdir()
    noise = random.Random(1)
    for prefix, rows in (("train", 1003), ("t10k", 200)):
        labels = bytes(noise.randrange(4) for _ in range(rows))
        pixels = bytes(noise.randrange(200) + 55 * (at % 4 == label) for label in labels for at in range(64))
        (folder / f"{prefix}-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, rows, 8, 8) + pixels)
        (folder / f"{prefix}-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, rows) + labels)
    return folder
