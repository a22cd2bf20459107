"""Secrets are planted in every way that a job can be given one, and looked for in all that Muster writes."""

import json
import random
import re
import shlex
import string
from pathlib import Path

import pytest
from harness import muster, succeeded

# Each gives the variables and the arguments of a job that has the secret.
PLACES = [
    lambda secret: ({"DB_PASSWORD": secret}, ["--pw", secret]),
    lambda secret: ({"AZUREML_SWEEP_api_token": secret}, [secret]),
    lambda secret: ({}, ["--hf-token", secret]),
    lambda secret: ({}, [f"--api_key={secret}"]),
    lambda secret: ({}, [f"HF_TOKEN={secret}"]),
    lambda secret: ({}, [f"+wandb.api_key={secret}"]),
    lambda secret: ({}, [f"python train.py --password {shlex.quote(secret)} --epochs 3"]),
    lambda secret: ({}, [f"--set=a=1,db.password={secret}"]),
    lambda secret: ({}, [f"https://me:4711/{secret}@h.invalid/x"]),
    lambda secret: ({}, [json.dumps({"client_secret": secret})]),
    lambda secret: ({}, [f"postgres://me:{secret}@db.invalid/x"]),
    lambda secret: ({}, [f"--db=postgres://me@server:{secret}@db.invalid/x"]),
    lambda secret: ({}, [f"jdbc:mysql://db.invalid/x?user=me&password={secret.replace('&', '')}"]),
    lambda secret: ({"AZURE_ML_INPUT_x": f"https://s.invalid/o?a=1&X-Goog-Signature={secret.replace('&', '')}"}, []),
]


def any_secret(chance):
    """Returns a secret, and the pieces of it that must not be seen."""
    pieces = ["Q" + "".join(chance.choices(string.ascii_letters, k=4)) for _ in range(chance.choice([1, 2, 4, 30]))]
    glue = ["", "", "'", '"', " ", "\\", "\n", "\r\n", "\t", "@", "/", ":", "#", "?", "=", "&", "$", "%", "é", "<"]
    return "".join(piece + chance.choice(glue) for piece in pieces[:-1]) + pieces[-1], pieces


@pytest.mark.parametrize("place", range(len(PLACES)))
def test_a_planted_secret_is_nowhere(place):
    chance = random.Random(place)
    for _ in range(5):
        secret, pieces = any_secret(chance)
        variables, words = PLACES[place](secret)
        env = {"AZUREML_RUN_ID": "r", **variables}
        given = words[-1] if words else next(iter(variables.values()))
        failing = ["--", "sh", "-c", 'printf "%s\\n" "$@" "$0"; exit 3', given, *words]
        runs = [
            muster("inspect", "--raw-args", "--", *words, env=env),
            muster("inspect", "--raw-args", "--json", "--", *words, env=env),
            muster("run", "--raw-args", "--dry-run", *failing, env=env),
            muster("run", "--grace", given, "--", "true", *words, env=env),
            muster("run", "--raw-args", "--", given, *words, env=env),
        ]
        written = [done.stdout + done.stderr for done in runs]
        # The workers' own output is not filtered, and goes to stdout here.
        failed = muster("run", "--raw-args", "--procs-per-node", 2, "--log-level", "debug", *failing, env=env)
        assert (failed.returncode, "<redacted>" in failed.stderr) == (3, True)
        succeeded(muster("report", "logs", "--output", "logs/page.html"))
        written += [failed.stderr, *(file.read_text() for file in Path("logs").iterdir())]
        for text in written:
            assert not re.search("|".join(pieces), text), f"{secret!r} is in:\n{text}"


@pytest.mark.parametrize(
    "printer", ["fold -w 38", "fold -w 9 | sed 's/.*/│ & │/'", "fold -w 30 | sed 's/^/09:30:00 INFO /'", "cut -c -40"]
)
def test_a_secret_that_a_printer_has_wrapped_or_cut_is_nowhere(printer):
    secret = "hf_QxZvKwQyZuKtQsZrKpQoZnKmQlZk9876"
    script = f'echo "Error: bad token $HF_TOKEN" | {printer}; exit 3'
    done = muster("run", "--log-dir", "logs", "--", "sh", "-c", script, env={"HF_TOKEN": secret})
    succeeded(muster("report", "logs"))
    assert (done.returncode, "Qx" in done.stdout, "Error: ba" in done.stderr) == (3, True, True)
    for text in [done.stderr, *(file.read_text() for file in Path("logs").iterdir())]:
        assert not re.search("[QZK][k-z]", text), text


def test_what_only_looks_like_a_secret_stays():
    words = ["--max-tokens", "512", "--sort-key", "length", "--pad-token", "<pad>", "--use-auth-token", "--fast"]
    words += ["abfss://container@account.invalid/x", "git+https://git.invalid/a/b@main", "http://h.invalid:80/a@b"]
    words += ["hdfs://nn:8020/me@corp.invalid", "--input-key", "prompt", "--max-token", "4096"]
    shown = muster("inspect", "--json", "--", *words, env={"USE_TOKEN": "true", "PWD": "/account"})
    assert json.loads(succeeded(shown))["args"] == words
