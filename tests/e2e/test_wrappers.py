"""Which launchers get the job's cluster, wherever they start. The launchers here only print what they were given."""

import os
import re
import shlex
import sys
from pathlib import Path

import pytest
from harness import MPIRUN, MUSTER, ROOT, SHOW, emulate, muster, results, run, succeeded
from launching import WRAPPERS, makefile, python_wrapper, script

ECHO = (ROOT / "tests/programs/launcher_echo.py").read_text()
LINE = "torchrun --standalone --nnodes 1 --nproc_per_node 3 train.py --nnodes 9"


@pytest.fixture(autouse=True)
def env():
    Path("bin").mkdir()
    for name in ("torchrun", "accelerate", "accelerate-launch", "deepspeed", "ds", "fabric", "tune"):
        Path("bin", name).write_text(f"#!{sys.executable}\n{ECHO}")
        Path("bin", name).chmod(0o755)
    return {"PATH": f"{Path('bin').resolve()}:/usr/bin:/bin"}


def launches(done):
    """By node, and in their order there."""
    return sorted(results(succeeded(done)), key=lambda launch: launch["MUSTER_NODE_RANK"])


def cluster_of(launch):
    return launch.get("PET_NNODES"), launch.get("PET_NODE_RANK"), launch["args"]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_one_launcher_runs_on_each_node_with_the_jobs_cluster(env, wrapper):
    options = ["--per-node"] if wrapper == "subprocess" else []
    done = emulate("azureml", "run", *options, "--procs-per-node", 2, "--", *WRAPPERS[wrapper](LINE), env=env)
    args = ["--nnodes", "2", "--nproc_per_node", "2", "train.py", "--nnodes", "9"]
    assert [cluster_of(launch) for launch in launches(done)] == [("2", "0", args), ("2", "1", args)]
    assert not any("MUSTER_RANK" in launch for launch in launches(done))
    assert done.stderr.count("--nproc_per_node 3 became 2") == 2


@pytest.mark.parametrize(
    "launcher",
    [
        "accelerate launch",
        "accelerate-launch",
        "deepspeed",
        "ds",
        "fabric run",
        "tune run --nproc_per_node 1",
        "python3 -m torch.distributed.run --nnodes 1",
        "python3 -umtorch.distributed.launch --nnodes 1",
        "python3 -X utf8 -m accelerate.commands.launch",
        "python3 -m accelerate.commands.accelerate_cli launch",
        "python3 -m deepspeed.launcher.runner",
        "python3 -m torchtune._cli.tune run --nnodes 1",
    ],
)
def test_the_hook_knows_every_launcher(env, launcher):
    for module in re.findall(r"m ?(\w+\.[\w.]+)", launcher):
        path = Path(module.replace(".", "/") + ".py")
        path.parent.mkdir(parents=True)
        path.write_text(ECHO)
    done = emulate("local", "run", "--", *makefile(f"{launcher} train.py"), env=env)
    assert len(launches(done)) == done.stderr.count("the job's cluster") == 2


def test_per_node_says_it_outright():
    first, second = launches(emulate("vertex", "run", "--per-node", "--procs-per-node", 4, "--", *SHOW))
    names = ["WORLD_SIZE", "RANK", "NNODES", "NODE_RANK", "NPROC_PER_NODE", "PET_NPROC_PER_NODE"]
    assert [second[name] for name in names] == ["2", "1", "2", "1", "4", "4"]
    assert first["MASTER_PORT"] == second["MASTER_PORT"] == second["PET_MASTER_PORT"]
    assert "LOCAL_RANK" not in first


def test_launchers_in_turn_each_get_a_port_of_their_own(env):
    found = launches(emulate("local", "run", "--", *script("torchrun a.py\ntorchrun a.py\ntorchrun b.py"), env=env))
    ports = [launch["PET_MASTER_PORT"] for launch in found]
    assert ports[:3] == ports[3:]
    assert ports[0] != ports[1]


@pytest.mark.parametrize(
    "text",
    [
        "[ $NODE_RANK = 1 ] || torchrun prepare.py\ntorchrun train.py",
        "torchrun train.py\n[ $NODE_RANK = 1 ] || torchrun prepare.py",
    ],
)
def test_a_launcher_that_only_one_node_comes_to_runs_there_alone(env, text):
    done = emulate("local", "run", "--", *script(text), env=env)
    assert sorted(map(cluster_of, launches(done)), key=str) == [
        ("2", "0", ["train.py"]),
        ("2", "1", ["train.py"]),
        (None, None, ["prepare.py"]),
    ]
    assert "`torchrun prepare.py` runs on node 0 alone" in done.stderr


def test_a_launcher_for_several_nodes_does_not_wait_for_one_that_has_finished(env):
    done = emulate("local", "run", "--", *script("[ $NODE_RANK = 1 ] || torchrun --nnodes 2 a.py"), env=env)
    assert done.returncode == 78
    assert "node 1 has finished without it" in done.stderr


@pytest.mark.parametrize(
    "text",
    [
        "# torchrun train.py",
        "echo 'use torchrun train.py' >&2",
        "cat >/dev/null <<END\ntorchrun train.py\nEND",
        'if [ -n "$DDP" ]; then torchrun train.py; fi',
        "unused() { torchrun train.py; }",
        "torchrun --help >/dev/null",
        "accelerate config >/dev/null",
    ],
)
def test_a_script_that_only_mentions_a_launcher_is_a_worker(env, text):
    done = muster("run", "--procs-per-node", 2, "--", *script(f"{text}\necho $RANK of $WORLD_SIZE"), env=env)
    assert sorted(succeeded(done).splitlines()) == ["[rank 0] 0 of 2", "[rank 1] 1 of 2"]


def test_per_node_false_overrules_what_a_script_shows(env):
    plan = succeeded(muster("run", "--dry-run", "--per-node=false", "--procs-per-node", 2, *script(LINE), env=env))
    assert re.findall(r"^(\w+ \d):", plan, re.MULTILINE) == ["rank 0", "rank 1"]


@pytest.mark.parametrize("wrapper", ["nothing", "Makefile"])
def test_raw_args_leave_the_flags_and_warn(env, wrapper):
    done = emulate("local", "run", "--raw-args", "--", *WRAPPERS[wrapper](LINE), env=env)
    assert [cluster_of(launch) for launch in launches(done)] == [(None, None, LINE.split()[1:])] * 2
    assert "the nodes trained apart" in done.stderr.splitlines()[-1]


def test_a_launcher_that_was_hidden_from_several_copies_is_refused_with_the_cure(env):
    done = muster("run", "--procs-per-node", 2, "--", *python_wrapper(LINE), env=env)
    assert done.returncode == 78
    assert "its earlier steps have run 2 times on this node; pass --per-node" in done.stderr
    assert "connection closed" not in done.stderr


def test_a_task_runners_steps_run_once_on_each_node(env):
    done = emulate("local", "run", "--procs-per-node", 4, "--", *makefile(f"echo row >>rows; {LINE}"), env=env)
    assert (len(launches(done)), Path("rows").read_text()) == (2, "row\n" * 2)


def test_a_recipe_that_shares_work_out_by_rank_gets_all_of_it():
    done = muster("run", "--procs-per-node", 2, "--", *makefile("@echo $$RANK of $$WORLD_SIZE"))
    assert succeeded(done) == "0 of 1\n"


def test_a_task_runner_that_starts_no_launcher_is_pointed_out():
    done = muster("run", "--procs-per-node", 2, "--", *makefile("true"))
    assert (done.returncode, "one worker in place of 2; pass --per-node=false" in done.stderr) == (0, True)


@pytest.mark.parametrize("wrapper", ["nothing", "script", "Makefile"])
def test_independent_nodes_each_run_the_launcher_by_themselves(env, wrapper):
    done = emulate("local", "run", "--independent", "--", *WRAPPERS[wrapper]("torchrun a.py"), env=env)
    assert [cluster_of(launch) for launch in launches(done)] == [(None, None, ["a.py"])] * 2
    assert "warning" not in done.stderr


def test_the_other_nodes_may_wait_for_what_rank_0s_launcher_makes(env):
    text = 'if [ "$NODE_RANK" = 0 ]; then torchrun prepare.py; touch made; fi\n'
    text += "until [ -e made ]; do sleep 0.01; done\ntorchrun train.py"
    found = launches(emulate("local", "run", "--", *script(text), env=env))
    assert [launch.get("PET_NNODES") for launch in found] == [None, "2", "2"]


def test_launchers_that_start_at_once_find_their_own(env):
    text = "torchrun a.py --seed $NODE_RANK & torchrun a.py --seed $((1 - NODE_RANK)); wait"
    found = launches(emulate("local", "run", "--", *script(text), env=env))
    assert len({(*launch["args"], launch["PET_MASTER_PORT"]) for launch in found}) == 2


@pytest.mark.parametrize("command", [["-m", "ds"], ["ds"]])
def test_the_users_own_ds_is_no_launcher(command):
    for name in ("ds", "ds.py"):
        Path(name).write_text("import sys; print(sys.argv[1:])")
    done = muster("run", "--procs-per-node", 2, "--", "python3", *command, "--lr", 3)
    assert succeeded(done).count("['--lr', '3']") == 2


@pytest.mark.parametrize(("text", "rank"), [("torchrun a.py", None), ("torchrun --node_rank $RANK a.py", "0")])
def test_on_one_node_a_plain_step_has_a_rank_only_if_the_script_needs_one(env, text, rank):
    done = muster("run", "--", *script(f"{text} >/dev/null\n{shlex.join(SHOW)}"), env=env)
    assert results(succeeded(done))[0].get("RANK") == rank


@pytest.mark.parametrize(
    ("ending", "text", "status"),
    [
        ("raise ValueError('torn')", "{} 2>&1 | tee log; echo done", 1),
        ("raise SystemExit(3)", "({}) | cat", 3),
        ("os._exit(4)", "{} | cat", 4),
        ("os.kill(os.getpid(), 9)", "{} | cat", 1),
        ("raise SystemExit(3)", "echo '{} | cat # no pipefail' >inner; set -o pipefail; bash inner", 3),
        ("raise SystemExit(3)", "echo 'set -o pipefail; ({} | cat); true' >inner; bash inner", 0),
        ("raise SystemExit(3)", "echo '{} || true' >inner; sh inner | cat", 0),
        ("while True: print(1)", "{} | head -n 1", 0),
        ("os.execv('/bin/true', ['true'])", "{} | cat", 0),
        ("os.kill(os.getpid(), 15)", "{} | cat & wait", 0),
        ("raise SystemExit(3)", "timeout -k 5 0.5h {} | cat", 3),
        ("import time; time.sleep(600)", "timeout --signal=TERM 1 {} | cat", 0),
        ("os._exit(0)", "{} | cat", 0),
        ("pass", "{} | cat", 0),
        ("raise SystemExit(3)", "{} | cat || echo ignored", 0),
        ("raise SystemExit(3)", "exec > >(cat); if {}; then echo well; fi", 0),
        ("raise SystemExit(3)", "if out=$({}); then echo well; fi", 0),
        ("raise SystemExit(3)", "{} | cat; torchrun again.py", 0),
    ],
)
def test_a_pipe_does_not_hide_the_last_launchers_failure(env, ending, text, status):
    Path("torchrun").write_text(f"import os\n{ending}\n")
    done = muster("run", "--", "bash", "-c", text.format("python3 ./torchrun a.py"), env=env)
    assert (done.returncode, "a pipe hid that" in done.stderr) == (status, status != 0)


def test_torchruns_settings_reach_it_and_another_runs_leftovers_do_not(env):
    given = {"TORCHELASTIC_HEALTH_CHECK_PORT": "8099", "TORCHELASTIC_USE_AGENT_STORE": "True"}
    [launch] = launches(muster("run", "--", "torchrun", "a.py", env=env | given))
    assert [launch.get(name) for name in given] == ["8099", None]


def test_a_step_for_one_node_is_told_from_the_training_by_its_options(env):
    text = "[ $NODE_RANK = 1 ] || torchrun main.py --prepare\ntorchrun main.py --log $NODE_RANK.txt"
    assert list(map(cluster_of, launches(emulate("local", "run", "--", *script(text), env=env)))) == [
        (None, None, ["main.py", "--prepare"]),
        ("2", "0", ["main.py", "--log", "0.txt"]),
        ("2", "1", ["main.py", "--log", "1.txt"]),
    ]


@pytest.mark.parametrize(
    ("platform", "options", "line"),
    [
        ("local", [], f"env -i HOLD=1 bin/{LINE}"),
        ("local", ["--no-python-hook"], "HOLD=1 accelerate launch train.py"),
        ("local --replicas-per-node 2", [], f"HOLD=1 {LINE}"),
        ("local", [], f"{' '.join(MPIRUN)} -np 1 sleep 600"),
    ],
)
def test_what_cannot_be_corrected_is_refused(env, platform, options, line):
    done = emulate(platform, "run", *options, "--", *makefile(line), env=env)
    assert done.returncode == 78, done.stderr


def test_mpirun_on_one_node_gets_no_ranks_that_its_processes_would_believe():
    workers = results(succeeded(muster("run", "--", *MPIRUN, "-np", 2, *SHOW)))
    assert [(worker["OMPI_COMM_WORLD_SIZE"], "WORLD_SIZE" in worker) for worker in workers] == [("2", False)] * 2


@pytest.mark.parametrize("wrapper", ["nothing", "Makefile"])
def test_the_trainer_refuses_to_run_under_a_launcher(small_data, wrapper):
    line = f"{' '.join(MPIRUN)} -np 2 {MUSTER} train --data {small_data}"
    done = muster("run", "--", *WRAPPERS[wrapper](line))
    assert done.returncode == 78
    assert "run `muster train` by itself" in done.stderr.splitlines()[-1]


def test_the_hook_runs_the_one_that_it_displaces_and_leaves_no_trace():
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text("MARK = 'theirs'\n")
    show = [sys.executable, "-c", "import sitecustomize, sys; print(sitecustomize.MARK, sys.path, sorted(sys.modules))"]
    env = {"PYTHONPATH": os.path.abspath("site"), "PYTHONFAULTHANDLER": "1"}
    under_muster = muster("run", "--", *show, env=env)
    assert (succeeded(under_muster), under_muster.stderr) == (succeeded(run(show, env)), "")


def test_without_the_hook_pythonpath_is_untouched():
    assert "PYTHONPATH" not in results(succeeded(muster("run", "--no-python-hook", "--", *SHOW)))[0]


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
def test_a_script_whose_name_begins_with_python_is_no_interpreter(options):
    script("echo ran >>runs", "python_train.sh")
    Path("runs").touch()
    succeeded(muster("run", *options, "--", "./python_train.sh"))
    assert Path("runs").read_text() == ("" if options else "ran\n")


@pytest.mark.parametrize(
    ("flag", "hint"), [("--nproc_per_node=2", "--procs-per-node"), ("--nnodes=2", "--nodes"), ("--standalone", "leave")]
)
def test_a_launchers_flag_given_to_muster_gets_a_hint(flag, hint):
    done = muster("run", flag, "--", "true")
    assert done.returncode == 2
    assert hint in done.stderr
