"""What docs/running.md promises of the options and their variables, held against each command's own table."""

import re
from pathlib import Path

import pytest
from harness import muster, succeeded

NEEDED = {"run": ["--", "true"], "train": ["--data", "rows.csv"], "bench": []}


def options_of(command):
    return set(re.findall(r"^  --([\w-]+)", succeeded(muster(command, "--help")), re.MULTILINE)) - {"help"}


@pytest.mark.parametrize("command", NEEDED)
@pytest.mark.parametrize("value", ["odd", "2"])
def test_each_variable_does_what_its_option_does(command, value):
    def outcome(name, words, env):
        needed = [] if name == "data" else NEEDED[command]
        dry_run = [] if name == "dry-run" else ["--dry-run"]
        done = muster(command, *dry_run, *words, *needed, env=env)
        # The plan of `train` and `bench` repeats their arguments.
        plan = re.sub(rf" '?--{name}={value}'?", "", done.stdout)
        return done.returncode, plan, re.sub(rf"MUSTER_OPT_\w+|--{name}", "", done.stderr)

    for name in options_of(command):
        variable = "MUSTER_OPT_" + name.upper().replace("-", "_")
        assert outcome(name, [], {variable: value}) == outcome(name, [f"--{name}={value}"], {}), name


def test_the_trainers_workers_honour_the_variables():
    Path("rows.csv").write_text("x,label\n" + "".join(f"{n},{n % 2}\n" for n in range(600)))
    env = {"MUSTER_OPT_CHECKPOINT_DIR": "/dev/null/saved", "MUSTER_OPT_OUTPUT": "out", "MUSTER_OPT_DEVICE": "cpu"}
    refused = muster("train", "--data", "rows.csv", env=env)
    assert (refused.returncode, "cannot write to the folder /dev/null/saved" in refused.stderr) == (78, True)
    succeeded(muster("train", "--data", "rows.csv", "--checkpoint-dir", "saved", env=env))
    assert Path("out/model.safetensors").exists()
