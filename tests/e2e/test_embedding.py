"""The installed package, and programs that link to it."""

import json
import re
import signal
from pathlib import Path

import pytest
from harness import (
    BUILD,
    FASHION_MNIST,
    HAS_GPU,
    MUSTER,
    PLATFORMS,
    Process,
    live_processes,
    run,
    succeeded,
    wait_until,
)
from variants import full_size

EMBEDDER = BUILD / "tests/embedder"


@full_size
def test_the_installed_tree_runs_the_main_job(installed):
    job = ["muster", "train", "--data", FASHION_MNIST, "--hidden", "512,256", "--epochs", 3, "--output", "out"]
    succeeded(run([installed / "bin/muster", "emulate", "--platform", "vertex", "--nodes", 2, "--", *job]))
    assert json.loads(Path("out/metrics.json").read_text())["accuracy"] >= 0.85
    assert str(BUILD) not in succeeded(run([installed / "bin/muster", "plugins"]))


@pytest.mark.parametrize("platform", PLATFORMS)
def test_the_example_runs_on_every_platform(build_example, platform):
    program = build_example("embed") / "fit_line"
    output = succeeded(run([MUSTER, "emulate", "--platform", platform, "--nodes", 2, "--", program]))
    assert "this is trainer 1" in output
    slope, intercept = re.search(rf"slope (\S+), intercept (\S+), from 2 ranks on {platform}", output).groups()
    assert (float(slope), float(intercept)) == pytest.approx((3, -1), abs=1e-3)
    assert b"loss" in next(Path().glob("**/events.out.tfevents.*")).read_bytes()


def test_the_public_headers_need_only_the_standard_library(installed):
    headers = list((installed / "include").rglob("*.h*"))
    included = {name for header in headers for name in re.findall(r'#include [<"](.*)[>"]', header.read_text())}
    own = {str(header.relative_to(installed / "include")) for header in headers}
    # The C++ library has a <cNAME> for each of the C library's <NAME.h>.
    vector = re.search(r"\S+/vector\b", succeeded(run(["c++", "-M", "-xc++", "-"], input="#include <vector>")))[0]
    standard = {file.name for file in Path(vector).parent.iterdir() if file.is_file()}
    standard |= {f"{name[1:]}.h" for name in standard if name.startswith("c")}
    assert "string" in included
    assert included - own - standard == set()


def test_the_library_exports_its_api_alone(installed):
    symbols = succeeded(run(["nm", "-DCj", "--defined-only", installed / "lib/libmuster.so"])).splitlines()
    assert {re.match(r"muster::(\w+)", symbol)[1] for symbol in symbols} == {
        "Device",
        "Job",
        "Worker",
        "describe_replica",
        "launch",
    }


def test_all_gathers():
    output = succeeded(run([EMBEDDER, "gather", "--procs-per-node", 3]))
    assert output.count("gathered 10 12 r0,r1,r2") == 3


def test_the_cpu_backend_leaves_the_programs_threads_and_mpi_as_they_were():
    words = ["run", "--framework", "mpi", "--procs-per-node", 2, "--", BUILD / "tests/host_program"]
    output = succeeded(run([MUSTER, *words], {"OMP_NUM_THREADS": "2"}))
    for moment in ("before", "after"):
        assert output.count(f"{moment}: 3 threads, 0 flush, 0 deaf; errors are fatal") == 2


def test_a_rank_that_returns_early_fails_the_job():
    done = run([EMBEDDER, "leave", "--procs-per-node", 2])
    assert "status 5 with" in succeeded(done)
    assert "rank 1 on node 0" in done.stderr


def test_the_library_finds_its_parts_after_a_relative_load_and_a_chdir():
    Path("lib").symlink_to(BUILD / "lib")
    assert "status 0 with" in succeeded(run([EMBEDDER, "gather"], {"LD_LIBRARY_PATH": "lib"}))


def test_errors_are_thrown_and_nothing_is_printed():
    done = run([EMBEDDER, "errors"], {"TF_CONFIG": "[]"})
    assert re.fullmatch(r"caught 78: .*TF_CONFIG.*\ncaught \d+: .*\n", succeeded(done))
    assert done.stderr == ""


def test_a_failed_launch_returns_its_status():
    assert "status 2 with own handler" in succeeded(run([EMBEDDER, "idle", "--no-such-option"]))


def test_signals_are_forwarded_when_asked_and_then_given_back():
    program = Process([EMBEDDER, "forward"]).wait_for("up")
    program.signal(signal.SIGTERM)
    assert program.wait() == 0
    assert "status 143 with own handler" in program.output


def test_signals_are_otherwise_left_alone_and_the_job_ends_with_its_caller():
    # Under nohup the program would inherit an ignored SIGHUP.
    program = Process(["env", "--default-signal=HUP", EMBEDDER, "idle"]).wait_for("up")
    program.signal(signal.SIGHUP)
    assert program.wait() == -signal.SIGHUP
    wait_until(lambda: not live_processes(), "the job to end")


def test_a_programs_own_calls_run_in_order_with_the_devices(on_stand_in):
    libraries = on_stand_in.parent.parent / "lib"
    program = [BUILD / "tests/own_gpu_calls", libraries / "muster/backends/cuda.so"]
    fails_once = ["sh", "-c", '[ $MUSTER_ATTEMPT = 1 ] && exec "$@"', "sh"]
    for seed in range(3):
        env = {"LD_LIBRARY_PATH": str(libraries), "STAND_IN_SEED": str(seed)}
        done = run([on_stand_in, "run", "--procs-per-node", 2, "--max-restarts", 1, "--", *fails_once, *program], env)
        assert succeeded(done).count("attempt 1 has 4\n") == 2


@pytest.mark.skipif(HAS_GPU, reason="the real CUDA runtime would be given the stand-in's stream")
def test_the_example_with_its_own_kernel_gets_as_far_as_its_launch(build_example, on_stand_in):
    """Its kernel is for a real GPU, which the stand-in cannot run."""
    env = {"LD_LIBRARY_PATH": str(on_stand_in.parent.parent / "lib")}
    done = run([on_stand_in, "run", "--", build_example("own_kernel") / "own_kernel"], env)
    assert re.search("local rank 0 has .*a stand-in", done.stdout)
    assert "cannot launch the kernel: " in done.stderr
