"""Real frameworks on every platform. Each job runs in a network namespace that has only loopback."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest
from harness import (
    CACHE,
    JOBS,
    MUSTER,
    OFFLINE,
    ROOT,
    emulation,
    free_port,
    live_processes,
    results,
    run,
    succeeded,
)

PROGRAMS = Path(__file__).with_name("programs")
PLATFORMS = ["vertex", "aiplatform", "azureml", "local"]
# A dead proxy on loopback, which nothing between the replicas may use.
ENV = {
    "NO_GCE_CHECK": "true",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    "http_proxy": "http://127.0.0.1:9",
    "grpc_proxy": "http://127.0.0.1:9",
}


def python(environment):
    return CACHE / environment / "bin/python"


def job(platform, framework, *words):
    return run([*OFFLINE, *emulation(platform, "run", "--framework", framework, *words)], ENV)


def assert_result(done, **want):
    [result] = results(succeeded(done))
    assert {key: result[key] for key in ("ok", *want)} == {"ok": True, **want}
    assert live_processes() == []


@pytest.mark.parametrize("platform", PLATFORMS)
@pytest.mark.parametrize(
    ("framework", "environment", "program", "shape", "workers", "want"),
    [
        pytest.param("torch", "torch", "torch_allreduce", "", 2, {"world_size": 4}, id="torch"),
        pytest.param("tensorflow", "frameworks", "tf_multiworker", "", 1, {"world_size": 2}, id="tf-multi-worker"),
        pytest.param(
            "tensorflow", "frameworks", "tf_parameter_server", "--ps 1", 1, {"world_size": 3, "ps": 1}, id="tf-ps"
        ),
        pytest.param("horovod", "horovod", "horovod_torch", "", 2, {"world_size": 4, "local_size": 2}, id="horovod"),
        pytest.param(
            "mpi", "frameworks", "mpi_allreduce", "", 2, {"world_size": 4, "local_sizes": [2, 2]}, id="openmpi5"
        ),
        pytest.param("mpi", "horovod", "mpi_allreduce", "", 2, {"world_size": 4, "local_sizes": [2, 2]}, id="mpich"),
        pytest.param("mpi", "mpich-5", "mpi_allreduce", "", 2, {"world_size": 4, "local_sizes": [2, 2]}, id="mpich5"),
        pytest.param("ray", "ray", "ray_driver", "", 1, {"world_size": 2}, id="ray"),
        pytest.param("xgboost", "xgboost", "xgboost_train", "", 2, {"world_size": 4}, id="xgboost"),
        pytest.param("jax", "frameworks", "jax_psum", "", 1, {"world_size": 2}, id="jax"),
        pytest.param("dask", "frameworks", "dask_driver", "", 1, {"world_size": 2, "own_cluster": False}, id="dask"),
    ],
)
def test_matrix(platform, framework, environment, program, shape, workers, want):
    done = job(
        f"{platform} {shape}", framework, "--procs-per-node", workers, python(environment), PROGRAMS / f"{program}.py"
    )
    assert_result(done, **want)


@pytest.mark.parametrize("program", [PROGRAMS / "horovod_torch.py", ROOT / "examples/horovod/train_tensorflow.py"])
def test_horovod_on_azures_mpi(program):
    done = job("azureml --distribution mpi --replicas-per-node 2", "horovod", python("horovod"), program)
    assert_result(done, world_size=4, local_size=2)


def test_ray_on_hosts_of_their_own_ends_with_the_drivers_status_and_leaves_only_its_logs():
    driver = "import ray; ray.init(); print('nodes', len({n['NodeManagerAddress'] for n in ray.nodes()})); exit(5)"
    before = set(Path("/tmp").glob("ray*"))
    done = job("vertex --isolate", "ray", "--log-dir", Path("logs").resolve(), python("ray"), "-c", driver)
    assert len(list(Path("logs").glob("ray-logs-trainer-?-attempt-0.*/raylet.out"))) == 2
    assert (done.returncode, "nodes 2" in done.stdout) == (5, True), done.stderr
    assert (live_processes(), os.listdir(os.environ["TMPDIR"]), set(Path("/tmp").glob("ray*"))) == ([], [], before)


def test_ray_refuses_a_client_without_its_token():
    client = "import os, ray._raylet as r; r.GcsClient(address=os.environ['RAY_ADDRESS']).get_all_node_info(timeout=20)"
    driver = f"""import os, subprocess, sys
for token in (os.environ["RAY_AUTH_TOKEN"], "wrong"):
    env = {{**os.environ, "RAY_AUTH_TOKEN": token, "RAY_gcs_server_request_timeout_seconds": "5"}}
    print("admitted", subprocess.run([sys.executable, "-c", {client!r}], env=env).returncode == 0)"""
    assert re.findall(r"admitted (\w+)", succeeded(job("local", "ray", python("ray"), "-c", driver))) == [
        "True",
        "False",
    ]


def test_tensorflow_on_azures_own_distribution_has_no_chief():
    assert_result(
        job("azureml --distribution tensorflow", "tensorflow", python("frameworks"), PROGRAMS / "tf_multiworker.py"),
        world_size=2,
    )


@pytest.mark.parametrize("environment", ["frameworks", "horovod"], ids=["openmpi5", "mpich"])
def test_mpi_abort_ends_the_job(environment):
    script = "from mpi4py import MPI; w = MPI.COMM_WORLD; w.rank == 1 and w.Abort(7); w.barrier()"
    assert job("vertex", "mpi", python(environment), "-c", script).returncode == 7


@pytest.mark.parametrize(
    "script",
    [
        "from lightning.fabric import Fabric; f = Fabric(accelerator='cpu', devices=2, num_nodes=2); f.launch();"
        "rank, size, local = f.global_rank, f.world_size, f.local_rank",
        "from accelerate import PartialState; s = PartialState(cpu=True);"
        "rank, size, local = s.process_index, s.num_processes, s.local_process_index",
        "import deepspeed.comm as c; c.init_distributed('gloo', auto_mpi_discovery=False);"
        "rank, size, local = c.get_rank(), c.get_world_size(), c.get_local_rank()",
    ],
    ids=["lightning", "accelerate", "deepspeed"],
)
def test_libraries_on_pytorch_find_their_variables(script):
    report = """
import torch
torch.distributed.all_reduce(total := torch.ones(1))
print(f"place {rank} {size} {local} {total.item():.0f}")
torch.distributed.destroy_process_group()"""
    output = succeeded(
        job("azureml --distribution mpi", "torch", "--procs-per-node", 2, python("libraries"), "-c", script + report)
    )
    assert sorted(re.findall(r"place (.*)", output)) == ["0 4 0 4", "1 4 1 4", "2 4 0 4", "3 4 1 4"]


def test_master_is_refused_without_muster_and_works_with_it():
    rehearse = [*OFFLINE, MUSTER, "emulate", "--job", JOBS / "aiplatform-master-and-four.yaml", "--", "muster", "run"]
    program = [python("frameworks"), PROGRAMS / "tf_multiworker.py"]
    done = run([*rehearse[:-2], *program], ENV)
    assert done.returncode == 1
    assert re.search(r"(Disallowed task type|Unrecognized task_type).*master", done.stderr)
    assert_result(run([*rehearse, "--framework", "tensorflow", "--", *program], ENV), world_size=5)


def test_a_real_master_error_is_explained():
    """A script that takes its TF_CONFIG from the platform's other variable."""
    script = f"TF_CONFIG=$CLUSTER_SPEC exec {python('frameworks')} {PROGRAMS / 'tf_multiworker.py'}"
    assert "cause: the platform calls its primary" in job("aiplatform", "tensorflow", "sh", "-c", script).stderr


def test_a_second_round_finds_its_port_taken_without_muster_and_runs_as_a_stage():
    program = f"{python('frameworks')} {PROGRAMS / 'tf_parameter_server.py'}"
    pools = {role: [f"127.0.0.1:{free_port()}"] for role in ("chief", "worker", "ps")}
    config = json.dumps({"cluster": pools, "task": {"type": "ps", "index": 0}})
    port = pools["ps"][0].split(":")[1]
    two_rounds = (
        f"{program} & until ss -ltn | grep -q :{port}; do sleep 0.1; done; {program}; status=$?; kill $!; exit $status"
    )
    done = run([*OFFLINE, "sh", "-c", two_rounds], {**ENV, "TF_CONFIG": config})
    assert (done.returncode, "Could not start gRPC server" in done.stderr) == (1, True)

    output = succeeded(job("aiplatform --ps 1", "tensorflow", "--stage", program, "--stage", program))
    assert [(result["ok"], result["world_size"]) for result in results(output)] == [(True, 3)] * 2


def test_dask_without_muster_quietly_uses_one_node():
    words = [MUSTER, "emulate", "--platform", "vertex", "--nodes", 2, python("frameworks"), PROGRAMS / "dask_driver.py"]
    assert results(run([*OFFLINE, *words], ENV).stdout)[0]["own_cluster"]


@pytest.mark.parametrize(
    ("folder", "environment"),
    [
        ("torch", "torch"),
        ("tensorflow", "frameworks"),
        ("jax", "frameworks"),
        ("mpi", "frameworks"),
        ("horovod", "horovod"),
        ("dask", "frameworks"),
    ],
)
def test_the_examples_run_as_their_job_files_say(folder, environment):
    # A job on Azure ML writes its logs beside its code, and they must not land in the checkout.
    code = shutil.copytree(ROOT / "examples" / folder, Path.cwd() / folder)
    file = next(code.glob("*.yaml"))
    env = {**ENV, "PATH": f"{python(environment).parent}:/usr/bin:/bin:/usr/sbin"}
    done = run([MUSTER, "emulate", "--job", file, "--isolate", "--output", Path.cwd()], env, cwd=code)
    assert_result(done, world_size=2)
