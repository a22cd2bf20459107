"""The clouds' own SDKs: their objects, the docs' scripts, and their verdicts on job files."""

import collections
import re
import shutil
import textwrap
from pathlib import Path

import pytest
from checking import POOL
from harness import CACHE, MUSTER, OFFLINE, ROOT, results, run, succeeded

PYTHON = CACHE / "sdks/bin/python"
SHOW = """
import json, muster
def show(job, **more):
    findings = [str(finding) for finding in muster.check(job, **more)]
    print("RESULT", json.dumps({"findings": findings, **muster.emulate(job, **more)._asdict()}))
"""
AZURE = """
from azure.ai.ml import Input, Output, PyTorchDistribution, command, dsl, load_component, load_job
from azure.ai.ml.sweep import Choice
"""
CLASSIC = """
from azureml.core import Environment, ScriptRunConfig
from azureml.core.runconfig import MpiConfiguration
def config(**program):
    nodes = MpiConfiguration(node_count=2, process_count_per_node=1)
    return ScriptRunConfig(".", environment=Environment("e"), distributed_job_config=nodes, **program)
"""
VERTEX = """
from google.auth.credentials import AnonymousCredentials
from google.cloud import aiplatform, aiplatform_v1
from google.cloud.aiplatform import hyperparameter_tuning
aiplatform.init(project="p", location="us-central1", staging_bucket="gs://b", credentials=AnonymousCredentials())
command = ["muster", "run", "--", "python", "train.py"]
pool = {"machine_spec": {"machine_type": "n1-standard-4"}, "replica_count": 1}
pool["container_spec"] = {"image_uri": "i", "command": command}
"""
TRAIN = """
import os, sys, muster
print("rank", os.environ.get("RANK"), "of", os.environ.get("WORLD_SIZE"), "got", *sys.argv[1:])
muster.log_metrics(step=1, loss=float(sys.argv[-1].split("=")[-1]) if sys.argv[-1][-1].isdigit() else 0)
"""


@pytest.fixture
def python(installed):
    Path("train.py").write_text(TRAIN)
    env = {"PYTHONPATH": str(installed / "lib/muster/packages"), "PATH": f"{PYTHON.parent}:/usr/bin:/bin:/usr/sbin"}

    def run_script(*parts):
        Path("submit.py").write_text("".join(map(textwrap.dedent, parts)))
        return succeeded(run([*OFFLINE, PYTHON, "submit.py"], env))

    return run_script


def ran(result, *lines):
    assert (result["findings"], result["status"]) == ([], 0), result
    assert [line for line in lines if not re.search(line, result["output"])] == [], result["output"]


def test_a_command_and_its_sweep(python):
    script = """
        job = command(
            code=".",
            command="muster run -- python train.py ${{inputs.fast}} ${{inputs.data}} ${{inputs.rate}}",
            inputs={"fast": True, "data": Input(type="uri_file", path="train.py"), "rate": 1e-5},
            environment="e:1",
            instance_count=2,
            distribution=PyTorchDistribution(process_count_per_instance=1),
        )
        show(job)
        tuned = job(rate=Choice([0.5, 0.25]))
        show(tuned)
        sweep = tuned.sweep(sampling_algorithm="grid", primary_metric="loss", goal="Minimize")
        sweep.set_limits(max_total_trials=2)
        show(sweep)
        show(command(command="muster run --grce 1s -- a ${{inputs.x}}", environment="e:1"))
    """
    job, unswept, sweep, wrong = results(python(SHOW, AZURE, script))
    ran(job, f"rank 1 of 2 got True {Path.cwd()}/train.py 1e-05")
    assert (unswept["status"], "call .sweep()" in unswept["findings"][0]) == (78, True)
    ran(sweep, r"\n1 +2 +0.25 +0.25")
    assert (len(wrong["findings"]), wrong["status"]) == (2, 78)


def test_a_pipeline_of_python_and_loaded_components(python):
    shutil.copytree(ROOT / "tests/data/azure", "files")
    script = """
        write = command(
            command="echo ${{inputs.fast}} ${{inputs.n}} > ${{outputs.o}}/t",
            inputs={"fast": Input(type="boolean"), "n": Input(type="integer")},
            outputs={"o": Output(type="uri_folder")},
            environment="e:1",
        )
        read = command(command="cat ${{inputs.i}}/t", inputs={"i": Input(type="uri_folder")}, environment="e:1")

        @dsl.pipeline
        def inner(n: int):
            first = write(fast=False, n=n)
            return {"o": first.outputs.o}

        @dsl.pipeline(default_compute="c")
        def outer(n):
            nested = inner(n=n)
            last = read(i=nested.outputs.o)

        show(outer(n=7))
        for job in (load_job("files/pipeline.yml"), load_job("files/command.yml"), load_job("files/sweep.yml")):
            assert muster.check(job) == [], muster.check(job)
        assert muster.check(load_component("files/component.yml")) == []
    """
    (result,) = results(python(SHOW, AZURE, script))
    ran(result, "step 1 of 2, nested.first", "False 7")


def test_a_sweep_over_booleans(python):
    script = """
        job = command(code=".", command="echo got ${{inputs.fast}}", inputs={"fast": True}, environment="e:1")
        sweep = job(fast=Choice([True, False])).sweep(sampling_algorithm="grid", primary_metric="m", goal="Minimize")
        sweep.set_limits(max_total_trials=2)
        show(sweep)
    """
    (sweep,) = results(python(SHOW, AZURE, script))
    assert re.findall(r"got (\w+)", sweep["output"]) == ["True", "False"]


def test_a_script_run_config(python):
    script = """
        show(config(script="train.py", arguments=["--title", "red fox", "--layers", [128, 64]]))
        packed = muster.pack_args(["--title", "red fox", "--layers", [128, 64]])
        show(config(command=["muster", "run", "--", "python", "train.py", packed]))
        open("plain.py", "w").write("import os, sys; print(os.environ['OMPI_COMM_WORLD_RANK'], sys.argv[1:])")
        show(config(script="plain.py", arguments=["red fox", 3]))
    """
    nested, packed, plain = results(python(SHOW, CLASSIC, script))
    assert re.fullmatch(r"arguments\[3\]: error: .*HTTP 400.*pack_args.*", *nested["findings"])
    assert nested["status"] == 78
    ran(packed, "rank 1 of 2 got --title red fox --layers 128 64")
    ran(plain, r"1 \['red fox', '3'\]")


def test_the_jobs_of_vertex(python):
    script = """
        show([pool, aiplatform_v1.WorkerPoolSpec(pool)])
        job = aiplatform.CustomJob("job", worker_pool_specs=[pool, pool])
        show(job)
        rates = {"rate": hyperparameter_tuning.DiscreteParameterSpec([0.5, 0.25], "linear")}
        goal = {"loss": "minimize"}
        show(aiplatform.HyperparameterTuningJob("tune", job, goal, rates, 2, 1, search_algorithm="grid"))
        container = aiplatform.CustomContainerTrainingJob("container", container_uri="i", command=command)
        show(container, replica_count=3, args=["--epochs", 3], environment_variables={"A": "b"})
        show(container, machine_type="g2-standard-32", accelerator_type="NVIDIA_L4", accelerator_count=4)
        assert not container._has_run
        gpu = {"machine_type": "n1-standard-4", "accelerator_count": 1}
        gpu["accelerator_type"] = aiplatform_v1.AcceleratorType.NVIDIA_TESLA_T4
        assert muster.check([pool | {"machine_spec": gpu}]) == []
    """
    pools, job, tuning, container, wrong = results(python(SHOW, VERTEX, script))
    ran(pools, "rank 1 of 2")
    ran(job, "rank 1 of 2")
    ran(tuning, r"\n1 +2 +0.25 +0.25")
    ran(container, "rank 2 of 3 got --epochs 3")
    assert (wrong["status"], "has one GPU" in wrong["findings"][0]) == (78, True)


def test_no_sdk_is_imported_for_a_dict(python):
    script = """
        import sys, muster
        muster.check({"type": "command"})
        print([name for name in sys.modules if name.startswith(("azure.", "azureml.", "google.cloud."))])
    """
    assert python(script) == "[]\n"


@pytest.mark.parametrize("page", ["azureml.md", "vertex.md"])
def test_the_pages_go_from_a_script_to_a_rehearsed_job(python, page):
    scripts = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)
    assert "rank 1 of " in python(*scripts)


@pytest.mark.parametrize("spelling", ["3", "0.5", "true", "no", "'3'", "three"])
def test_arguments_are_refused_as_by_gclouds_library(spelling):
    text = POOL.replace("i}", f"i, args: [{spelling}]}}") + "{machineType: n1-standard-4}"
    script = """if True:
        import sys, yaml
        from apitools.base.protorpclite import messages
        from apitools.base.py import encoding
        class Container(messages.Message):
            args = messages.StringField(1, repeated=True)
        encoding.PyValueToMessage(Container, yaml.safe_load(sys.stdin)["workerPoolSpecs"][0]["containerSpec"])
    """
    theirs = run([*OFFLINE, PYTHON, "-c", script], input=text)
    assert theirs.returncode == 0 or "Expected type" in theirs.stderr
    assert (run([MUSTER, "check", "-"], input=text).returncode == 0) == (theirs.returncode == 0)


def test_no_damaged_file_passes_that_the_azure_sdk_refuses():
    files = sorted(Path(shutil.copytree(ROOT / "tests/data/azure", "files")).glob("*.yml"))
    program = Path(__file__).parent / "programs/mutate_azure_files.py"
    cases = results(succeeded(run([*OFFLINE, PYTHON, program, MUSTER, 2000, 7, *files], timeout=1800)))
    assert [case for case in cases if not case["change"] and (case["sdk"] or case["errors"])] == []

    def verdict(case):
        # A missing local path, and a component's name that only a pipeline accepts, are warnings on purpose.
        warned = re.search("does not exist|cannot be registered", " ".join(case["warnings"]))
        if case["sdk"] and not case["errors"] and warned:
            return f"only the SDK refuses, and Muster warns: {warned[0]}"
        refusers = (bool(case["sdk"]), bool(case["errors"]))
        return {(True, False): "missed", (False, True): "only Muster refuses"}.get(refusers, "agreed")

    damaged = [case for case in cases if case["change"]]
    print(collections.Counter(map(verdict, damaged)), "of", len(damaged))
    assert [case for case in damaged if verdict(case) == "missed"] == []
    assert sum(verdict(case) == "agreed" for case in damaged) > 0.9 * len(damaged)
