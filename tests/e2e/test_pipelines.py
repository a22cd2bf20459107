"""Azure ML's pipelines and components."""

import json
import re
from pathlib import Path

import pytest
from checking import assert_problems, check
from harness import ROOT, muster, succeeded

PIPELINE = "type: pipeline\nsettings: {default_compute: 'azureml:c'}\n"
ENVIRONMENT = "azureml:e:1"
DATA = {"type": "uri_folder"}
APPEND = {
    "type": "command",
    "environment": ENVIRONMENT,
    "code": ".",
    "inputs": {
        "text": DATA,
        "word": {"type": "string", "default": "plain"},
        "times": {"type": "integer", "default": 1, "max": 9},
        "more": {"type": "string", "optional": True},
    },
    "outputs": {"result": DATA},
    "command": "echo $(cat ${{inputs.text}}/t) ${{inputs.word}} $[[${{inputs.more}}]] ${PWD##*/}"
    " > ${{outputs.result}}/t",
}
FIRST = {"command": "echo first > ${{outputs.text}}/t", "environment": ENVIRONMENT, "outputs": {"text": None}}


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(json.dumps(content, indent=1))


def write_pipeline(jobs, **more):
    write("parts/append.yml", APPEND)
    write("job.yaml", {"type": "pipeline", "settings": {"default_compute": "azureml:c"}, "jobs": jobs, **more})


def append_to(output, **inputs):
    return {"component": "./parts/append.yml", "inputs": {"text": f"${{{{parent.{output}}}}}", **inputs}}


def emulate(*options):
    return muster("emulate", "--job", "job.yaml", *options)


def steps_run(done):
    return re.findall(r"step \d+ of \d+, ([\w.]+)$", done.stderr, re.MULTILINE)


@pytest.fixture
def nested():
    """Its steps are listed against the order of their data."""
    inner = {
        "type": "pipeline",
        "inputs": {"source": DATA, "word": {"type": "string"}},
        "outputs": {"result": DATA},
        "jobs": {
            "b": append_to("jobs.a.outputs.result")
            | {"component": "file:append.yml", "outputs": {"result": "${{parent.outputs.result}}"}},
            "a": append_to("inputs.source", word="${{parent.inputs.word}}-a") | {"component": "append.yml"},
        },
    }
    write("parts/inner.yml", inner)
    middle = {"source": {"path": "${{parent.jobs.first.outputs.text}}"}, "word": "${{parent.inputs.bird}}"}
    last = append_to("jobs.middle.outputs.result", more=3) | {"outputs": {"result": "${{parent.outputs.final}}"}}
    jobs = {"last": last, "middle": {"type": "pipeline", "component": "parts/inner.yml", "inputs": middle}}
    final = {"path": "azureml://datastores/blobs/paths/${{name}}/final"}
    write_pipeline(jobs | {"first": FIRST}, inputs={"bird": "heron"}, outputs={"final": final})


def test_steps_run_in_the_order_of_their_data(nested):
    assert succeeded(muster("check", "job.yaml")).endswith("0 errors, 0 warnings\n")
    done = emulate()
    succeeded(done)
    assert steps_run(done) == ["first", "middle.a", "middle.b", "last"]
    assert Path("storage/blobs/emulated/final/t").read_text() == "first heron-a parts plain parts plain 3 parts\n"


def test_one_step_runs_on_what_earlier_runs_left(nested):
    assert "run the step first first" not in emulate("--step", "first").stderr
    assert "nothing is at" in emulate("--step", "last").stderr
    done = emulate("--step", "middle")
    assert (steps_run(done), "nothing is at" in done.stderr) == (["middle.a", "middle.b"], False)
    assert Path("storage/middle/result/t").read_text() == "first heron-a parts plain parts\n"
    done = emulate("--step", "lats")
    assert (done.returncode, "expected one of first, middle.a, middle.b, last" in done.stderr) == (2, True)


def test_an_output_that_an_earlier_run_filled_is_named():
    write_pipeline({"first": FIRST})
    assert ["already holds data" in emulate().stderr for _ in range(2)] == [False, True]


def test_the_order_that_settings_and_the_pipelines_outputs_ask_for():
    plain = {"command": "echo", "environment": ENVIRONMENT}
    writer = FIRST | {"outputs": {"text": "${{parent.outputs.shared}}"}}
    jobs = {"tidy": plain, "reader": append_to("outputs.shared"), "writer": writer, "greet": plain}
    settings = {"default_compute": "azureml:c", "on_init": "greet", "on_finalize": "tidy"}
    write_pipeline(jobs, outputs={"shared": DATA}, settings=settings)
    assert steps_run(emulate()) == ["greet", "writer", "reader", "tidy"]


@pytest.mark.parametrize(
    ("jobs", "words"),
    [
        ({"first": FIRST, "last": {"component": "absent.yml"}}, "names a file that is not there"),
        ({"clean": {"type": "spark"}}, "none of the steps can run here"),
        ({"first": FIRST | {"code": "absent"}}, "absent, which is no folder"),
    ],
)
def test_a_rehearsal_that_cannot_be_held_is_no_success(jobs, words):
    write_pipeline(jobs)
    done = emulate()
    assert (done.returncode, words in done.stderr) == (78, True), done.stderr


def test_a_failed_step_ends_the_pipeline():
    write_pipeline({"first": FIRST | {"command": "exit 7"}, "last": append_to("jobs.first.outputs.text")})
    done = emulate()
    assert (done.returncode, "the step first ended with status 7; not run: last" in done.stderr) == (7, True)


def test_a_steps_settings_may_come_from_the_pipeline():
    write("rank.yml", {"environment": ENVIRONMENT, "command": "muster run -- sh -c 'echo $RANK/$WORLD_SIZE $BIRD'"})
    step = {
        "component": "rank.yml",
        "distribution": {"type": "pytorch"},
        "resources": {"instance_count": "${{parent.inputs.nodes}}"},
        "environment_variables": {"BIRD": "${{parent.inputs.bird}}"},
    }
    write_pipeline({"fit": step}, inputs={"nodes": 2, "bird": "heron"})
    assert sorted(re.findall(r"\d/2 heron", succeeded(emulate()))) == ["0/2 heron", "1/2 heron"]


def test_a_sweep_passes_on_its_best_trial():
    Path("trial.sh").write_text('echo "{\\"step\\": 1, \\"loss\\": $1}" >> "$MUSTER_METRICS"; echo "$1" > "$2/t"')
    trial = {
        "environment": ENVIRONMENT,
        "inputs": {"x": {"type": "integer"}},
        "outputs": {"model": DATA},
        "command": "muster run -- sh trial.sh ${{inputs.x}} ${{outputs.model}}",
    }
    sweep = {
        "type": "sweep",
        "trial": trial,
        "sampling_algorithm": "grid",
        "search_space": {"x": {"type": "choice", "values": [5, 2, 9]}},
        "objective": {"primary_metric": "loss", "goal": "minimize"},
        "limits": {"max_total_trials": 3},
    }
    write_pipeline({"tune": sweep, "last": append_to("jobs.tune.outputs.model")})
    assert re.search(r"step tune:\nRANK.*\n1 +2 +2 +2", succeeded(emulate()))
    assert Path("storage/last/result/t").read_text() == "2 plain parts\n"


def test_steps_that_cannot_run_here_are_named_and_no_error():
    jobs = {
        "clean": {"type": "spark", "outputs": {"text": DATA}},
        "score": {"component": "azureml://registries/team/components/score/versions/1"},
        "last": append_to("jobs.clean.outputs.text"),
        "first": FIRST,
    }
    write_pipeline(jobs)
    findings = json.loads(succeeded(muster("check", "--json", "job.yaml")))["findings"]
    assert [(finding["severity"], finding["step"]) for finding in findings] == [
        ("warning", "clean"),
        ("warning", "score"),
    ]
    done = emulate()
    assert (done.returncode, steps_run(done)) == (0, ["first"])
    assert "not rehearsed: clean, score, last" in done.stderr
    assert emulate("--step", "clean").returncode == 2

    Path("storage/clean/text").mkdir(parents=True)
    Path("storage/clean/text/t").write_text("by hand")
    assert steps_run(emulate()) == ["last", "first"]


def test_a_finding_in_a_component_has_its_file_line_and_step():
    write_pipeline({"first": FIRST, "last": append_to("jobs.first.outputs.text")})
    Path("parts/append.yml").write_text(
        "environment: azureml:e:1\ninputs: {text: {type: uri_folder}}\ncommand: a ${{inputs.txt}}"
    )
    (finding,) = json.loads(muster("check", "--json", "job.yaml").stdout)["findings"]
    assert (finding["where"], finding["step"], finding["cure"]) == (
        "parts/append.yml:3",
        "last",
        "declare it, or write inputs.text",
    )
    Path("parts/append.yml").write_text("a: 1\na: 2")
    done = muster("check", "job.yaml")
    assert (done.returncode, "jobs.last.component cannot be read: parts/append.yml:2" in done.stdout) == (78, True)


STEP = "{command: a, environment: 'azureml:e:1', outputs: {o: null}"


@pytest.mark.parametrize(
    ("step", "status", "pattern"),
    [
        (STEP + ", inputs: {x: '${{parent.jobs.frist.outputs.o}}'}}", 78, "the step 'frist'.* -> write first"),
        (STEP + ", inputs: {x: '${{parent.jobs.first.outputs.p}}'}}", 78, "the output 'p'.* -> write o"),
        (STEP + ", inputs: {x: '${{parent.jobs.last.outputs.o}}'}}", 78, "in turn needs this one"),
        (STEP + ", inputs: {x: '${{parent.inputs.y}}'}}", 78, "the pipeline does not have"),
        (STEP + ", inputs: {x: '${{jobs.first.outputs.o}}'}}", 78, r"write \$\{\{parent.jobs"),
        (STEP + ", resources: {instance_count: 2}}", 78, "jobs.last.resources.instance_count is 2, but without"),
        ("{command: muster run --grce 1s -- a, environment: 'azureml:e:1'}", 78, "jobs.last.command has a mistake"),
        ("{component: parts/append.yml}", 78, "jobs.last.inputs.text has no value"),
        ("{component: parts/append.yml, inputs: {text: 3}}", 78, "the component takes data"),
        ("{component: parts/append.yml, inputs: {text: {path: .}, wrd: a}}", 0, "is ignored -> write word"),
        ("{component: parts/append.yml, inputs: {text: {path: .}, times: 1.5}}", 0, "takes a whole number"),
        ("{component: parts/append.yml, inputs: {text: {path: .}, times: 10}}", 0, "write at most 9"),
        ("{component: '${{x}}'}", 78, "holds a placeholder"),
        ("{command: a, environment: 'azureml:e:1', outputs: {o: '${{parent.jobs.first.outputs.o}}'}}", 78, "overwrite"),
        ("{type: if_else, condition: true, true_block: '${{parent.jobs.first}}'}", 0, "both of its branches"),
        ("{component: absent.yml}", 0, "absent.yml, which does not exist"),
    ],
)
def test_one_problem(step, status, pattern):
    write("parts/append.yml", APPEND)
    assert_problems(check(f"{PIPELINE}jobs:\n  first: {STEP}}}\n  last: {step}"), status, (5, pattern))


def test_a_pipeline_that_holds_itself_is_refused():
    step = {"type": "pipeline", "component": "loop.yml"}
    write("loop.yml", {"type": "pipeline", "jobs": dict.fromkeys("abcdef", step)})
    write_pipeline({"top": step})
    done = muster("check", "job.yaml")
    assert (done.returncode, "nested more than 10 deep" in done.stdout) == (78, True)


def test_the_samples_pass():
    output = succeeded(muster("check", *ROOT.glob("tests/data/azure/*.yml")))
    assert output.count("(azureml): 0 errors, 0 warnings") == 4


def test_a_component_runs_by_itself():
    write("job.yaml", APPEND | {"name": "append"})
    Path("storage/text").mkdir(parents=True)
    Path("storage/text/t").write_text("alone")
    succeeded(emulate())
    assert Path("storage/result/t").read_text().startswith("alone plain")
