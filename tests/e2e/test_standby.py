"""--standby, with made-up installed packages that write down which process has imported them."""

import os
import signal
from pathlib import Path

import pytest
from harness import (
    MUSTER,
    TORCH_PYTHON,
    Cluster,
    Process,
    family,
    live_processes,
    results,
    run,
    wait_until,
    with_cgroup,
)

NOTE_IMPORT = 'import os; print(__name__, os.getpid(), os.nice(0), file=open("imports", "a"))\n'
# The first attempt fails when it is told to, and the second describes itself.
ENDING = """
import json, os, sys, time
if os.environ["MUSTER_ATTEMPT"] == "0":
    print("up", flush=True)
    while not os.path.exists("crash"):
        time.sleep(0.01)
    sys.exit(1)
facts = {"pid": os.getpid(), "argv": sys.argv, "path": sys.path, "name": __name__, "file": __file__}
facts |= {"nice": os.nice(0), "oom": open("/proc/self/oom_score_adj").read(), "fds": os.listdir("/proc/self/fd")}
facts |= {"import": repr(__import__), "environ": type(os.environ).__name__}
facts |= {"env": dict(os.environ), "seen": getattr(sys.modules.get("heavy"), "seen", None)}
print("RESULT", json.dumps(facts))
"""
STANDBY = ("--standby", "--standby-import", "heavy,default,halves")
READY = r"standby: \d interpreters? ready with \d+ modules, at a cost of \d+ MB"
VERDICT = READY + "|doing without standby interpreters"
ORDINARY = "an ordinary start, without a standby interpreter, since "


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def variables():
    return {"PYTHONPATH": f"{Path('site-packages').resolve()}:{Path('lib').resolve()}", "PYTHONDONTWRITEBYTECODE": "1"}


def install(distribution, files, requires=()):
    """Leaves what pip would."""
    info = f"{distribution}-1.0.dist-info"
    metadata = {
        f"{info}/METADATA": f"Name: {distribution}\n" + "".join(f"Requires-Dist: {text}\n" for text in requires),
        f"{info}/RECORD": "".join(f"{name},,\n" for name in files),
    }
    write({f"site-packages/{name}": text for name, text in (files | metadata).items()})


def start(script="import heavy", heavy="", command=("python3", "train.py"), options=STANDBY, prefix=()):
    write({"site-packages/heavy.py": NOTE_IMPORT + heavy, "train.py": f"#!/usr/bin/env python3\n{script}{ENDING}"})
    Path("train.py").chmod(0o755)
    return Process([*prefix, MUSTER, "run", *options, "--max-restarts", 1, "--", *command], variables())


def restart(job):
    """What the second attempt's workers say."""
    Path("crash").touch()
    assert job.wait() == 0, job.output
    Path("crash").unlink()
    return results(job.output)


def importers(module):
    return [int(line.split()[1]) for line in Path("imports").read_text().splitlines() if line.split()[0] == module]


@pytest.mark.parametrize(
    "command",
    [
        ("python3", "train.py", "two words", ""),
        ("python3", "-um", "train", "-x"),
        ("./train.py",),
        (TORCH_PYTHON, "train.py"),
    ],
)
def test_it_runs_the_script_as_python_would(command):
    job = start(command=command).wait_for(READY)
    waiting = importers("heavy")[1]
    assert b"RANK=" not in Path(f"/proc/{waiting}/environ").read_bytes()
    [released] = restart(job)
    assert (released["pid"], len(importers("heavy"))) == (waiting, 2)
    assert ORDINARY not in job.output

    [ordinary] = restart(start(command=command, options=()).wait_for("up"))
    for facts in (released, ordinary):
        del facts["pid"]
        for name in ("MASTER_PORT", "MUSTER_CHANNEL", "MUSTER_METRICS", "TORCHELASTIC_ERROR_FILE"):
            del facts["env"][name]
    assert released == ordinary


def test_each_worker_has_one_and_it_gets_its_own_rank():
    job = start(options=(*STANDBY, "--procs-per-node", 3)).wait_for("3 interpreters ready")
    workers = restart(job)
    assert sorted(worker["env"]["RANK"] for worker in workers) == ["0", "1", "2"]
    assert {worker["pid"] for worker in workers} == set(importers("heavy")[3:])


def test_it_imports_neither_the_users_modules_nor_what_was_only_looked_for():
    write(
        {
            name: NOTE_IMPORT
            for name in ("beside.py", "lib/on_path.py", "site-packages/beside.py", "site-packages/unused.py")
        }
    )
    job = start("import importlib.util, beside, on_path, heavy; importlib.util.find_spec('unused')").wait_for(READY)
    assert [len(importers(name)) for name in ("beside", "on_path", "unused", "heavy")] == [1, 1, 0, 2]
    write({"beside.py": "print('edited since')"})
    restart(job)
    assert "edited since" in job.output


def test_the_package_that_is_run_is_the_users_even_if_installed():
    write({"site-packages/task/__init__.py": NOTE_IMPORT, "site-packages/task/main.py": "import heavy" + ENDING})
    start(command=("python3", "-m", "task.main")).wait_for(READY)
    assert (len(importers("task")), len(importers("heavy"))) == (1, 2)


def test_an_installed_project_waits_for_its_attempt_but_its_framework_does_not():
    install("project", {"project.py": NOTE_IMPORT + "import torch"}, requires=["torch"])
    install("torch", {"torch.py": NOTE_IMPORT + "import needed, asked_for"}, requires=["Needed[fast] >=1"])
    install("needed", {"needed.py": NOTE_IMPORT}, requires=['asked-for; extra == "fast"'])
    install("asked_for", {"asked_for.py": NOTE_IMPORT})
    job = start("import project", options=["--standby"]).wait_for(READY)
    assert [len(importers(name)) for name in ("project", "torch", "needed", "asked_for")] == [1, 2, 2, 2]
    assert restart(job)[0]["pid"] == importers("torch")[1] == importers("project")[1]


LOAD_BY_PATH = """
import importlib.util
spec = importlib.util.spec_from_file_location("plugin", "site-packages/plugin.py")
spec.loader.exec_module(importlib.util.module_from_spec(spec))
"""
LOAD_ENTRY_POINTS = "from importlib.metadata import entry_points\n[each.load() for each in entry_points(group='torch')]"


@pytest.mark.parametrize(
    ("module", "framework"),
    [
        ("optree", "try: import optree\nexcept ImportError: pass"),
        ("plugin", LOAD_ENTRY_POINTS),
        ("plugin", LOAD_BY_PATH),
        ("torch.plugin", "import torch.plugin"),
    ],
    ids=["optional import", "entry point", "path", "file in its folder"],
)
def test_an_installed_project_is_not_run_early_for_a_framework(module, framework):
    install("project", {module.replace(".", "/") + ".py": NOTE_IMPORT})
    write({"site-packages/project-1.0.dist-info/entry_points.txt": "[torch]\nours = plugin\n"})
    install("torch", {"torch/__init__.py": framework}, requires=["project; extra == 'dev'"])
    job = start("import torch", options=["--standby"]).wait_for(VERDICT)
    assert len(importers(module)) == 1
    assert f"torch imports {module}, which is not known to be harmless" in job.output


def test_a_project_that_has_a_frameworks_name_is_still_the_users():
    install("datasets", {"datasets.py": NOTE_IMPORT})
    write({"site-packages/datasets-1.0.dist-info/direct_url.json": '{"dir_info": {}, "url": "file:///src"}'})
    start("import datasets").wait_for(READY)
    assert len(importers("datasets")) == 1


def test_an_added_package_brings_what_it_requires():
    install("some_tool", {"tool.py": "import needed"}, requires=["needed"])
    install("needed", {"needed.py": NOTE_IMPORT})
    start("import tool", options=["--standby", "--standby-import", "tool"]).wait_for(READY)
    assert len(importers("needed")) == 2


def test_a_spare_judges_another_replicas_record_for_itself():
    install("project", {"project.py": NOTE_IMPORT})
    install("torch", {"torch/__init__.py": NOTE_IMPORT, "torch/__main__.py": NOTE_IMPORT, "torch/last.py": NOTE_IMPORT})
    script = "import project, antigravity, torch.__main__, torch.last"
    write({"train.py": script + ENDING, "site-packages/browser": "#!/bin/sh\necho browser $PPID >>imports"})
    Path("site-packages/browser").chmod(0o755)
    env = variables() | {"BROWSER": "site-packages/browser"}
    for replica in Cluster(2, "run", "--spares", 1, "--standby", "python3", "train.py", env=env).start_all():
        replica.wait_for(READY)
    assert [len(importers(name)) for name in ("project", "browser", "torch.__main__", "torch.last")] == [1, 1, 1, 3]


def test_packages_that_were_installed_meanwhile_get_an_ordinary_start():
    install("torch", {"torch.py": "print('old release')"})
    job = start("import torch").wait_for(READY)
    Path("site-packages/torch-1.0.dist-info").rename("site-packages/torch-2.0.dist-info")
    write({"site-packages/torch.py": "print('new release')"})
    restart(job)
    assert "new release" in job.output


def test_what_it_prints_while_importing_comes_with_its_attempt():
    job = start(heavy="print('a warning of heavy')").wait_for(READY)
    assert job.output.count("a warning of heavy") == 1
    restart(job)
    assert job.output.partition("attempt 1")[2].count("a warning of heavy") == 1


READ_BY_COMPILED_CODE = "import ctypes; seen = ctypes.CDLL(None).getenv(b'MODE') or None"


@pytest.mark.parametrize(
    ("script", "heavy", "reason"),
    [
        ("import heavy", "seen = os.getenv('RANK')", "heavy reads RANK when it is imported"),
        ("import heavy", "seen = os.environ['MUSTER_ATTEMPT']", "heavy reads MUSTER_ATTEMPT"),
        ("import os; os.environ['MODE'] = '1'; import heavy", "seen = os.getenv('MODE')", "the program sets MODE"),
        ("import os; os.environ['OMP_NUM_THREADS'] = '7'; import heavy", "seen = 1", "sets OMP_NUM_THREADS before"),
        ("import heavy", "import on_path; seen = 1", "heavy imports on_path, which is not known to be harmless"),
        ("import heavy", "try: import beside; seen = 1\nexcept ImportError: pass", "imports beside, which is your own"),
        ("import halves, heavy; halves.first", "seen = 1", "importing halves fails halfway"),
        ("import logging; logging.basicConfig(); import heavy", "import logging; logging.error(seen := 1)", "logging"),
        ("import heavy", "seen = int(os.environb[b'RANK'])", "heavy reads RANK"),
        ("import heavy", "seen = dict(os.environ).get('RANK')", "heavy reads all of os.environ"),
        ("import os; os.environ['MODE'] = '1'; import heavy", READ_BY_COMPILED_CODE, "the program sets MODE"),
        ("import os; os.putenv('MODE', '1'); import heavy", READ_BY_COMPILED_CODE, "the program sets MODE"),
        (
            "import os; os.chdir('lib'); import heavy; os.chdir('..'); import on_path",
            "seen = 1",
            "changes its working folder",
        ),
        ("import json; json.loads = print; import heavy", "seen = 1", "changes json.loads"),
        ("import time; time.limit = 1; import heavy", "import time; seen = vars(time).get('limit')", "time.limit"),
        ("import sys; sys.modules['extra'] = None; import heavy", "seen = 1", "puts extra into sys.modules"),
        ("import warnings; warnings.simplefilter('ignore'); import heavy", "seen = 1", "the warnings filters"),
        (
            "import signal; signal.signal(1, print); import heavy",
            "import signal; signal.signal(seen := 1, lambda: 0)",
            "signal 1",
        ),
    ],
)
def test_a_package_that_would_behave_differently_gets_an_ordinary_start(script, heavy, reason):
    write(
        {
            "beside.py": NOTE_IMPORT,
            "lib/on_path.py": NOTE_IMPORT,
            "site-packages/halves/__init__.py": "import __main__, halves.first; __main__.__file__",
            "site-packages/halves/first.py": "",
        }
    )
    job = start(script, heavy).wait_for(VERDICT)
    [worker] = restart(job)
    assert worker["seen"] is not None
    assert reason in job.output.partition(ORDINARY)[2]
    assert len(importers("on_path")) <= 2


def test_a_framework_that_reads_its_rank_gets_the_workers():
    install("lightning", {"lightning.py": NOTE_IMPORT + "print('rank', os.environ['RANK'], 'in', os.getpid())"})
    job = start("import lightning", options=["--standby", "--procs-per-node", 2]).wait_for(READY)
    for worker in restart(job):
        assert f"rank {worker['env']['RANK']} in {worker['pid']}" in job.output
    assert len(importers("lightning")) == 4


def test_a_spare_that_gets_another_rank_than_its_framework_has_read_starts_afresh():
    install("heavy", {"heavy.py": "from lightning import seen"})
    install("lightning", {"lightning.py": "import os; seen = os.environ['RANK']"})
    write({"train.py": "import heavy" + ENDING})
    cluster = Cluster(4, "run", "--spares", 1, *STANDBY, "python3", "train.py", env=variables())
    leader, second, third, spare = (replica.wait_for(READY) for replica in cluster.start_all())
    second.signal(signal.SIGKILL)
    assert (leader.wait(), third.wait(), spare.wait()) == (0, 0, 0)
    workers = results(third.output + spare.output)
    assert [worker["seen"] for worker in workers] == [worker["env"]["RANK"] for worker in workers]
    assert ORDINARY + "RANK is no longer 2" in third.output + spare.output


def test_a_sitecustomize_that_reads_the_rank_gets_an_ordinary_start():
    write({"lib/sitecustomize.py": "import os; os.getenv('RANK')"})
    assert "sitecustomize reads RANK" in start().wait_for(VERDICT).output


def test_imports_after_a_change_are_left_to_the_program():
    write({"site-packages/default.py": NOTE_IMPORT + "os.environ.setdefault('MODE', '0')"})
    job = start("import default, os; os.environ['MODE'] = '1'; import heavy", "seen = os.getenv('MODE')")
    [worker] = restart(job.wait_for(READY))
    assert worker["seen"] == "1"
    assert worker["pid"] == importers("default")[1]
    assert "only some of the imports, since the program sets MODE before it imports heavy" in job.output


def test_what_packages_change_themselves_stops_nothing():
    changes = "import os, json, warnings; os.environ['MODE'] = '1'; json.load = print; warnings.simplefilter('ignore')"
    write({"site-packages/default.py": changes})
    job = start("import logging, signal; logging.basicConfig(); signal.signal(15, print); import default, heavy")
    assert restart(job.wait_for(READY))[0]["pid"] == importers("heavy")[1]
    assert len(importers("heavy")) == 2


ON_RESTART = "import json, os, sys\nif os.environ['MUSTER_ATTEMPT'] != '0': "


@pytest.mark.parametrize(
    ("script", "heavy", "reason"),
    [
        (ON_RESTART + "os.environ['MODE'] = '1'", READ_BY_COMPILED_CODE, "the program sets MODE"),
        (
            ON_RESTART + "json.limit = 1",
            "import json; seen = vars(json).get('limit')",
            "the program changes json.limit",
        ),
        (ON_RESTART + "sys.path.append('later')", "try: from extra import seen\nexcept ImportError: pass", "extra"),
        ("", "import importlib.util; seen = importlib.util.find_spec('beside') and 1", "looks for beside"),
    ],
)
def test_a_difference_that_shows_only_after_the_release_starts_the_program_again(script, heavy, reason):
    write({"later/extra.py": "seen = 1", "beside.py": ""})
    job = start(script + "\nimport heavy", heavy).wait_for(READY)
    [worker] = restart(job)
    assert worker["seen"] is not None
    assert reason in job.output.partition("starting the program again, without a standby interpreter")[2]


def test_later_ones_do_not_repeat_that_mistake():
    script = ON_RESTART + "os.environ['MODE'] = '1'\nimport heavy, signal\nif 'MODE' in os.environ: signal.pause()"
    job = start(script).wait_for(READY)
    Path("crash").touch()
    job.wait_for("doing without standby interpreters, since the program sets MODE")


def test_a_program_that_has_connected_is_not_started_again():
    script = ON_RESTART + "os.environ['MODE'] = '1'\nimport socket; peers = socket.socketpair(); import heavy"
    job = start(script).wait_for(READY)
    restart(job)
    assert "imported too early, and cannot start again: the program sets MODE" in job.output


def test_a_program_that_is_saving_is_not_started_again():
    training = "os.environ['MODE'] = '1'; print('training', flush=True); signal.sigwait([signal.SIGTERM])"
    blocked = "import signal; signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])"
    job = start(f"{blocked}\n{ON_RESTART}{training}\nimport heavy").wait_for(READY)
    Path("crash").touch()
    job.wait_for("training").signal(signal.SIGTERM)
    assert job.wait() == 143
    assert "imported too early, and cannot start again" in job.output


SET_BY_LATER_RANKS = "import os\nif os.environ['RANK'] != '0': os.environ['MODE'] = 'quiet'\nimport heavy"


def test_a_variable_that_only_later_ranks_set_is_noticed():
    job = start(SET_BY_LATER_RANKS, "seen = os.getenv('MODE')", options=(*STANDBY, "--procs-per-node", 2))
    workers = restart(job.wait_for("the program sets MODE"))
    assert {worker["env"]["RANK"]: worker["seen"] for worker in workers} == {"0": None, "1": "quiet"}


def test_a_spare_notices_what_the_leaders_worker_does_not_do():
    write({"site-packages/heavy.py": "import os; os.getenv('MODE')", "train.py": SET_BY_LATER_RANKS + ENDING})
    *_, spare = Cluster(3, "run", "--spares", 1, *STANDBY, "python3", "train.py", env=variables()).start_all()
    spare.wait_for("the program sets MODE")


def test_a_variable_that_is_set_after_the_imports_does_no_harm():
    job = start("import heavy, os; os.environ['MODE'] = '1'; import json", "os.getenv('MODE')").wait_for(READY)
    assert restart(job)[0]["pid"] == importers("heavy")[1]


def test_it_does_not_keep_a_gpu():
    devices = [
        "unshare",
        "-rm",
        "sh",
        "-ec",
        "touch null; mount -B /dev/null null; mount -t tmpfs none /dev; "
        'touch /dev/nvidia0 /dev/null; mount -B null /dev/null; exec "$@"',
        "sh",
    ]
    job = start(heavy="gpu = open('/dev/nvidia0')", prefix=devices).wait_for(r"importing heavy opens a GPU")
    wait_until(lambda: not Path(f"/proc/{importers('heavy')[1]}").exists(), "the interpreter's end")
    assert len(restart(job)) == 1


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        (("sh", "-c", "echo once; exec python3 train.py"), "'sh' is not Python itself"),
        (("python3", "-I", "train.py"), "Python skips Muster's start-up hook"),
    ],
)
def test_a_command_that_cannot_be_held_never_runs_beside_the_worker(command, reason):
    script = "import subprocess, sys, time; print(file=open('runs', 'a')); subprocess.run([sys.executable, '-c', ''])"
    job = start(script + "; time.sleep(1.5)", command=command).wait_for("up")
    assert len(restart(job)) == 1
    assert Path("runs").read_text() == "\n\n"
    assert reason in job.output.partition(ORDINARY)[2]


def test_a_launcher_is_told_of():
    job = start(command=(TORCH_PYTHON, "-m", "torch.distributed.run", "train.py"))
    job.wait_for("doing without standby interpreters, since .* starts the workers; leave it out")


def test_one_that_has_died_is_told_of():
    job = start().wait_for(READY)
    os.kill(importers("heavy")[1], signal.SIGKILL)
    wait_until(lambda: not Path(f"/proc/{importers('heavy')[1]}").exists(), "the interpreter's end")
    assert len(restart(job)) == 1
    assert ORDINARY + "it was killed by SIGKILL" in job.output


def test_one_that_is_not_ready_is_not_waited_for():
    job = start(heavy="import time\nif open('imports').read().count('heavy') == 2: time.sleep(600)").wait_for("up")
    wait_until(lambda: len(importers("heavy")) == 2, "the interpreter's import")
    assert len(restart(job)) == 1
    assert ORDINARY + "it is not ready yet" in job.output


@pytest.mark.parametrize("may_raise_priority", [True, False])
def test_a_released_one_never_keeps_a_low_priority(may_raise_priority):
    # In a user namespace, even root lacks the capability.
    job = start(prefix=[] if may_raise_priority else ["unshare", "-r"]).wait_for(READY)
    while_importing = int(Path("imports").read_text().split()[-1])
    [worker] = restart(job)
    assert worker["nice"] == os.nice(0)
    can_raise = run(["nice", "-n", "-1", "nice"]).stdout.strip() != str(os.nice(0))
    assert while_importing == (19 if may_raise_priority and can_raise else os.nice(0))


def test_it_does_without_where_the_cgroup_has_no_room():
    job = start(prefix=with_cgroup({"memory.max": 1_000_000_000, "memory.current": 800_000_000}))
    job.wait_for("doing without standby interpreters, since the cgroup has only 200 MB of memory left, of 1000 MB")
    restart(job)
    assert len(importers("heavy")) == 2


def test_it_gives_way_when_the_workers_grow():
    job = start(prefix=with_cgroup({"memory.max": 1_000_000_000, "memory.current": 0})).wait_for(READY)
    Path(f"/proc/{job.pid}/root/sys/fs/cgroup/memory.current").write_text("950000000")
    job.wait_for("only 50 MB of memory left")
    wait_until(lambda: not Path(f"/proc/{importers('heavy')[1]}").exists(), "the interpreter's end")


def test_the_next_attempt_has_them_again_if_there_is_room():
    script = "import heavy, os, time\nif os.environ['MUSTER_ATTEMPT'] == '1': time.sleep(600)"
    job = start(script, prefix=with_cgroup({"memory.max": 1_000_000_000, "memory.current": 950_000_000}))
    job.wait_for("only 50 MB of memory left")
    Path(f"/proc/{job.pid}/root/sys/fs/cgroup/memory.current").write_text("0")
    Path("crash").touch()
    job.wait_for(READY)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_none_outlives_the_job_or_runs_the_script(number):
    job = start().wait_for(READY)
    job.signal(number)
    job.wait()
    wait_until(lambda: not live_processes(), "every process's end")
    assert job.output.count("up\n") == 1


def test_what_a_worker_left_behind_is_still_killed():
    job = start(
        "import heavy, subprocess; subprocess.run('setsid sleep 600 & echo $! >>left', shell=True)\n"
        "import os; assert not any(os.path.exists('/proc/' + pid) for pid in open('left').read().split()[:-1])",
        options=[*STANDBY, "--grace", "2s"],
    )
    assert restart(job.wait_for(READY))[0]["pid"] == importers("heavy")[1]


def test_a_spare_has_imported_what_a_members_worker_has():
    write({"site-packages/heavy.py": NOTE_IMPORT, "train.py": "import heavy" + ENDING})
    cluster = Cluster(3, "run", "--spares", 1, *STANDBY, "python3", "train.py", env=variables())
    leader, follower, spare = (replica.wait_for(READY) for replica in cluster.start_all())
    [waiting] = wait_until(lambda: set(importers("heavy")) & set(family(spare.pid)), "the spare's import")
    follower.signal(signal.SIGKILL)
    assert (leader.wait(), spare.wait()) == (0, 0)
    [worker] = results(spare.output)
    assert (worker["pid"], worker["env"]["RANK"]) == (waiting, "1")


@pytest.mark.parametrize("options", [[], ["--resume-stage"]])
def test_it_waits_for_the_stage_that_the_next_attempt_begins_with(options):
    write({"first.py": "import heavy, os, time\nwhile not os.path.exists('next'): time.sleep(0.01)"})
    stages = ["--stage", "python3 first.py", "--stage", "python3 train.py"]
    job = start(options=[*STANDBY, *options, *stages], command=())
    job.wait_for(READY)
    Path("next").touch()
    job.wait_for("up")
    wait_until(lambda: len(importers("heavy")) == (4 if options else 3), "the interpreters' imports")
    job.wait_for(READY, 2 if options else 1)
    before = importers("heavy")
    [worker] = restart(job)
    assert ORDINARY not in job.output
    assert (worker["pid"] in before) == bool(options)
