import collections
import functools
import shutil
import tempfile

import harness
import pytest
from gpu_check import sample


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Whatever an assertion compares, its failure shows what the test's commands have printed."""
    report = yield
    if report.failed:
        report.sections += harness.transcript_sections()
    return report


def pytest_terminal_summary(terminalreporter):
    """Adds up the counts that tests have recorded as their "tally"."""
    total = collections.Counter()
    for report in terminalreporter.getreports("passed"):
        total.update(dict(report.user_properties).get("tally", {}))
    for name, count in sorted(total.items()):
        terminalreporter.write_line(f"{name}: {count}")


@pytest.fixture(autouse=True)
def _own_folder_and_processes(tmp_path, monkeypatch):
    harness.transcripts.clear()
    monkeypatch.chdir(tmp_path)
    with tempfile.TemporaryDirectory(prefix="test-", dir="/tmp") as scratch:
        monkeypatch.setenv("TMPDIR", scratch)
        yield
        harness.kill_live_processes()
        while harness.started:
            popen = harness.started.pop()
            if popen.stdin:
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
        env = {"CUDACXX": harness.cached_setting("CUDAToolkit_NVCC_EXECUTABLE")}
        harness.succeeded(harness.run(["cmake", "-S", source, "-B", source / "build", *settings], env))
        harness.succeeded(harness.run(["cmake", "--build", source / "build"]))
        return source / "build"

    return build


@pytest.fixture(scope="session")
def on_stand_in(tmp_path_factory):
    """A `muster` whose CUDA backend is tests/stand_in. No GPU is involved."""
    if not harness.STAND_IN.exists():
        pytest.skip("this build has no CUDA")
    folder = tmp_path_factory.mktemp("stand-in")
    for part in ("bin", "lib/muster"):
        shutil.copytree(harness.BUILD / part, folder / part)
    for library in harness.BUILD.glob("lib/libmuster.so*"):
        shutil.copy(library, folder / "lib", follow_symlinks=False)
    shutil.copy(harness.STAND_IN, folder / "lib/muster/backends/cuda.so")
    return folder / "bin/muster"


@pytest.fixture
def small_data(tmp_path):
    sample.write_images(tmp_path / "data")
    return tmp_path / "data"
