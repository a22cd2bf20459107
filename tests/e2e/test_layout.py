"""Uses point down only, and core knows no framework."""

import re
import shutil
from pathlib import Path

import pytest
from harness import BUILD, ROOT, run, succeeded

PRODUCT = ["cli", "core", "frameworks", "kernels", "page", "plugins", "rehearsal", "sinks", "trainer"]


def sources(*folders):
    return [file for folder in folders for file in (ROOT / folder).rglob("*") if file.suffix in (".cpp", ".hpp", ".cu")]


@pytest.fixture
def checkout():
    for name in [*PRODUCT, "cmake", "python"]:
        shutil.copytree(ROOT / name, Path("source", name))
    shutil.copy(ROOT / "CMakeLists.txt", "source")
    return Path("source")


def configure(checkout):
    options = ["-DMUSTER_TESTS=OFF", "-DMUSTER_BACKENDS=OFF", "-DMUSTER_UNITY_BUILD=OFF"]
    return run(["cmake", "-G", "Ninja", "-S", checkout, "-B", "build", *options])


def test_an_include_that_points_up_does_not_compile(checkout):
    file = checkout / "core/topology/roster.cpp"
    file.write_text('#include "frameworks/catalog.hpp"\n' + file.read_text())
    succeeded(configure(checkout))
    done = run(["cmake", "--build", "build", "--target", "core/CMakeFiles/muster_topology.dir/topology/roster.cpp.o"])
    assert (done.returncode, "frameworks/catalog.hpp: No such file" in done.stdout) == (1, True)


@pytest.mark.parametrize(
    ("folder", "used", "words"),
    [("rehearsal", "frameworks", "rehearsal/ may not use frameworks/"), ("core", "cli", "cli is not one")],
)
def test_such_a_use_cannot_be_declared(checkout, folder, used, words):
    file = checkout / folder / "CMakeLists.txt"
    file.write_text(file.read_text().replace(" USES ", f" USES {used} ", 1))
    done = configure(checkout)
    assert (done.returncode, words in " ".join(done.stderr.split())) == (1, True)


def test_no_include_goes_round_the_build():
    assert [file for file in sources(*PRODUCT) if re.search(r'#include [<"][^>"]*\.\./', file.read_text())] == []


def core_files_naming(pattern):
    """Outside comments."""
    files = [file for file in sources("core") if re.search(pattern, re.sub(r"//.*", "", file.read_text()), re.I)]
    return {str(file.relative_to(ROOT / "core").with_suffix("")) for file in files}


def test_core_names_no_framework_outside_comments_and_the_plugin_kit():
    names = r"torch|tensorflow|dask|horovod|jax|xgboost|deepspeed|lightning|(?<![a-z])ray(?![a-z])"
    assert core_files_naming(names) == {"include/muster/kit/ranks"}


def test_core_names_the_libraries_for_collectives_only_where_it_diagnoses_or_configures_them():
    assert core_files_naming("gloo") == {"diagnose/known_errors"}
    assert core_files_naming("nccl") == {
        *(f"diagnose/{name}" for name in ("check_machine", "checkup", "error_scan", "known_errors")),
        *(f"watch/{name}" for name in ("collective_counts", "look", "sampler")),
        *("job/setup", "job/worker_observer", "plan/plan", "process/nccl_conf", "worker/backend_instance"),
        *("include/muster/device", "worker/device", "preflight/verdict", "probes/all_reduce"),
    }


def test_core_names_a_metric_service_only_among_a_platforms_habits_and_the_checks_of_those():
    habits = {"include/muster/topology", "include/muster/kit/document", "topology/document"}
    assert core_files_naming("mlflow|hypertune|tensorboard") == habits | {
        "diagnose/check_folders",
        "diagnose/check_own_libraries",
    }


def test_core_starts_its_threads_in_one_place():
    assert core_files_naming(r"std::j?thread\b|std::async|pthread_create") == {"base/thread"}


def test_core_uses_file_streams_only_where_no_worker_can_be_starting():
    """They cannot be opened with O_CLOEXEC, so one on another thread would leak into a worker."""
    on_the_loop = {"job/progress", "report/metrics_relay"}
    assert core_files_naming("fstream") == on_the_loop | {"process/spawn", "standby/standbys", "worker/worker"}


def test_the_library_holds_no_command_line():
    symbols = succeeded(run(["nm", "-C", BUILD / "lib/libmuster.so"]))
    assert "muster::Worker::Worker" in symbols
    assert re.findall(r"muster::(?:cli|frameworks|train)::|program_options", symbols) == []
