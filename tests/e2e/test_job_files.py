"""`muster emulate --job`: single jobs and tuning jobs."""

import json
import re
from pathlib import Path

import pytest
from harness import FASHION_MNIST, JOBS, SHOW, muster, results, succeeded

SHOW_IN_BASH = f"python3 -c '{SHOW[2]}'"


def rehearse(job, *words):
    if isinstance(job, dict):
        Path("job.json").write_text(json.dumps(job))
    return muster("emulate", "--job", "job.json" if isinstance(job, dict) else job, *words)


def pool(replicas=1, **container):
    return {
        "machine_spec": {"machine_type": "n1-standard-4"},
        "replica_count": replicas,
        "container_spec": {"image_uri": "i", **container},
    }


def ranking(output):
    return [re.split(r"  +", line) for line in output[output.index("RANK  TRIAL") :].splitlines()]


@pytest.mark.parametrize("options", [[], ["--isolate"]])
def test_vertex_runs_the_files_command(options):
    done = rehearse(JOBS / "vertex-three-replicas.yaml", *options)
    assert sorted(re.findall(r"rank (\d) of 3 says good morning", succeeded(done))) == ["0", "1", "2"]
    assert "no GPU here" in done.stderr


def test_azure_trains_into_its_output():
    succeeded(rehearse(JOBS / "azureml-mpi.yaml", "--output", "my bucket's"))
    assert json.loads(Path("my bucket's/model/metrics.json").read_text())["world_size"] == 2


@pytest.mark.parametrize("name", ["vertex-bad-machine.json", "azureml-mistakes.yaml"])
def test_a_bad_file_is_refused_for_the_reasons_that_check_gives(name):
    done = rehearse(JOBS / name)
    assert done.returncode == 78
    assert muster("check", JOBS / name).stdout.rsplit("\n", 2)[0] in done.stderr


@pytest.mark.parametrize("wrap", [lambda s: s, lambda s: {"jobSpec": s}, lambda s: {"trainingTaskInputs": s}])
def test_each_pool_has_its_own_arguments_and_variables(wrap):
    env = [{"name": "A", "value": "gs://b/x"}, {"name": "B", "value": "$(A)/y $$(A) $(C)"}]
    pools = [pool(args=["--in=gs://b/data", 3], env=env), {}, {}, pool(args=["/gcs/b/z"])]
    spec = {"worker_pool_specs": pools, "base_output_directory": {"output_uri_prefix": "gs://b/run"}}
    by_role = {
        json.loads(r["CLUSTER_SPEC"])["task"]["type"]: r for r in results(succeeded(rehearse(wrap(spec), "--", *SHOW)))
    }
    bucket = Path("storage/b").absolute()
    assert by_role["workerpool0"]["args"] == [f"--in={bucket}/data", "3"]
    assert by_role["workerpool0"]["B"] == f"{bucket}/x/y $(A) $(C)"
    assert by_role["workerpool3"]["args"] == [f"{bucket}/z"]
    assert by_role["workerpool3"]["AIP_MODEL_DIR"] == f"{bucket}/run/model/"


def test_an_image_without_a_command_needs_its_entrypoint():
    done = rehearse({"workerPoolSpecs": [pool(args=["x"])]})
    assert (done.returncode, "entrypoint after --" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("settings", "primary"),
    [
        ({}, "master"),
        ({"runtimeVersion": "1.15"}, "master"),
        ({"runtimeVersion": 2.0}, "master"),
        ({"runtimeVersion": "2.11"}, "chief"),
        ({"useChiefInTfConfig": True}, "chief"),
    ],
)
def test_ai_platforms_primary_and_tiers(settings, primary):
    job = {"trainingInput": {"scaleTier": "STANDARD_1", "jobDir": "gs://b/j", "args": ["-x"], **settings}}
    replicas = results(succeeded(rehearse(job, "--", *SHOW)))
    cluster = json.loads(replicas[0]["TF_CONFIG"])["cluster"]
    assert {role: len(hosts) for role, hosts in cluster.items()} == {primary: 1, "worker": 4, "ps": 3}
    assert replicas[0]["args"] == ["-x", "--job-dir", str(Path("storage/b/j").absolute())]


def test_azure_hands_its_line_to_bash():
    Path("src").mkdir()
    Path("job.yaml").write_text(f"""
type: command
environment: azureml:e:1
code: src
command: >-
  {SHOW_IN_BASH} ${{{{inputs.rate}}}} ${{{{ inputs.flag }}}}
  ${{{{inputs.words}}}} '${{{{inputs.words}}}}' $PWD $[[--seed ${{{{inputs.seed}}}}]]
  $[[--data ${{{{inputs.data}}}}]] $ON
inputs:
  rate: 0.00001
  flag: true
  words: red fox
  seed: {{type: integer, optional: true}}
  data: {{type: uri_folder, path: "azureml://datastores/store/paths/a/b"}}
environment_variables: {{"ON": true}}
""")
    [replica] = results(succeeded(rehearse("job.yaml")))
    data = str(Path("storage/store/a/b").absolute())
    assert replica["args"] == [
        "1e-05",
        "True",
        "red",
        "fox",
        "red fox",
        str(Path("src").absolute()),
        "--data",
        data,
        "True",
    ]
    assert replica["AZURE_ML_INPUT_data"] == data


def test_the_trainer_is_tuned_on_ai_platform():
    done = rehearse(
        JOBS / "aiplatform-tuning.yaml", "--", "muster", "train", "--data", FASHION_MNIST, "--hidden", 64, "--epochs", 1
    )
    header, best, worst = ranking(succeeded(done))
    assert header == ["RANK", "TRIAL", "accuracy", "learning_rate"]
    assert (best[3], worst[3]) == ("0.001", "0.000001")
    assert float(best[2]) == pytest.approx(json.loads(Path("outputs/metrics.json").read_text())["accuracy"])
    assert done.stderr.count("starting 2 workers on 2 nodes") == 2


def vertex_study(script, **study):
    return {
        "trialJobSpec": {"workerPoolSpecs": [pool(command=["muster", "run", "--", "sh", "-c", script, "sh"])]},
        "maxTrialCount": 4,
        "studySpec": {"metrics": [{"metricId": "loss", "goal": "MINIMIZE"}], **study},
    }


def test_vertex_trials_fail_one_by_one():
    script = 'x=${1#--x=}; [ $x = 3 ] && exit 9; [ $x = 2 ] || echo "{\\"loss\\": -$x}" > $MUSTER_METRICS'
    parameter = {"parameterId": "x", "integerValueSpec": {"minValue": "1", "maxValue": "9"}}
    table = ranking(succeeded(rehearse(vertex_study(script, algorithm="GRID_SEARCH", parameters=[parameter]))))
    assert [row[2:] for row in table[1:]] == [["-4", "4"], ["-1", "1"], ["not reported", "2"], ["failed with 9", "3"]]


def test_bayesian_is_said_to_be_random_and_silence_is_a_failure():
    parameter = {
        "parameterId": "x",
        "doubleValueSpec": {"minValue": 0.001, "maxValue": 1},
        "scaleType": "UNIT_LOG_SCALE",
    }
    done = rehearse(vertex_study("true", parameters=[parameter]), "--max-trials", 3)
    assert "asks for Bayesian search, which is not imitated" in done.stderr
    assert (done.returncode, "no trial succeeded and reported 'loss'" in done.stderr) == (1, True)
    assert len({row[3] for row in ranking(done.stdout)[1:]}) == 3


@pytest.mark.parametrize("options", [[], ["--isolate"]])
def test_an_azure_sweep_reports_through_mlflow(options):
    command = """muster run -- sh -c 'echo "{\\"score\\": $1}" >> $MUSTER_METRICS' sh ${{search_space.x}}"""
    job = {
        "type": "sweep",
        "trial": {"command": command, "environment": "azureml:e:1"},
        "sampling_algorithm": "grid",
        "limits": {"max_total_trials": 9},
        "search_space": {"x": {"type": "choice", "values": [1, 3, 2]}},
        "objective": {"primary_metric": "score", "goal": "maximize"},
    }
    assert ranking(succeeded(rehearse(job, *options)))[1:] == [
        ["1", "2", "3", "3"],
        ["2", "3", "2", "2"],
        ["3", "1", "1", "1"],
    ]
