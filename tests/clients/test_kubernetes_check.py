"""`muster check`, against a real API server's strict dry run."""

import copy
import json
import random
import sys
from pathlib import Path

import pytest
from harness import JOBS, ROOT, muster, run, succeeded
from sandboxes import sandbox

MUTATIONS = 1000
VALUES = [
    None,
    True,
    -1,
    0,
    1.5,
    3,
    70000,
    2**40,
    "",
    "3",
    "Two Words",
    "x",
    "16GB",
    "/a/../b",
    "a" * 70,
    [],
    ["x"],
    {},
]
# What Muster refuses although the server does not, since the job could not work.
REASONS = ["no node offers", "mistake in `muster", "--nodes", "would wait for the others", "no names", "trains alone"]

# It runs beside the server, and prints the server's complaint about each file, or null.
DRY_RUN = """
import http.client, json, ssl, sys
folder, *files = sys.argv[1:]
trust = ssl.create_default_context(cafile=folder + "/certs/apiserver.crt")
server = http.client.HTTPSConnection("10.88.0.1", 6443, context=trust)
token = open(folder + "/tokens.csv").read().split(",")[0]
path = "/apis/batch/v1/namespaces/default/jobs?dryRun=All&fieldValidation=Strict"
for file in files:
    server.request("POST", path, open(file), {"Authorization": "Bearer " + token, "Content-Type": "application/json"})
    print(json.dumps(json.load(server.getresponse()).get("message")))
"""


@pytest.fixture(scope="module")
def server():
    with sandbox("kubernetes.sh") as machine:
        yield machine


def test_the_table_is_the_servers_published_schema(server):
    published = server.output("kubectl", "get", "--raw", "/openapi/v2")
    table = succeeded(run([sys.executable, ROOT / "tools/kubernetes_schema.py"], input=published))
    assert table == (ROOT / "plugins/kubernetes/published_schema.inc").read_text()


def places_in(value):
    """Each as its container and its key."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    for key in keys:
        yield value, key
        yield from places_in(value[key])


def misspelt(word, chance):
    at = chance.randrange(len(word))
    return chance.choice([word[:at] + word[at + 1 :], word + "s", word.swapcase(), word[:at] + "_" + word[at:]])


def mutated(job, chance):
    job = copy.deepcopy(job)
    # The URL says what the object is, so the server would fill these two in. kubectl does not.
    parent, key = chance.choice([place for place in places_in(job) if place[1] not in ("apiVersion", "kind")])
    way, value = (
        chance.choice(["remove", "misspell key", "misspell value", "replace", "replace", "repeat"]),
        parent[key],
    )
    if way == "remove":
        del parent[key]
    elif way == "misspell key" and isinstance(key, str):
        parent[misspelt(key, chance)] = parent.pop(key)
    elif way == "misspell value" and isinstance(value, str):
        parent[key] = misspelt(value, chance)
    elif way == "repeat" and isinstance(parent, list):
        parent.append(value)
    else:
        parent[key] = chance.choice(VALUES)
    return job


@pytest.mark.parametrize("seed", [1, 2])
def test_the_check_agrees_with_the_server(server, seed):
    job, chance = json.loads((JOBS / "kubernetes-full.json").read_text()), random.Random(seed)
    files = [f"{number}.json" for number in range(MUTATIONS + 1)]
    for file in files:
        Path(file).write_text(json.dumps(job if file == files[0] else mutated(job, chance)))
    theirs = map(json.loads, server.output("python3", "-c", DRY_RUN, server.folder, *files).splitlines())
    findings = json.loads(muster("check", "--json", *files).stdout)["findings"]
    errors = {one["file"]: one["message"] for one in findings if one["severity"] == "error"}

    verdicts = [(errors.get(file), complaint) for file, complaint in zip(files, theirs, strict=True)]
    missed = [complaint for error, complaint in verdicts if complaint and not error]
    stricter = [error for error, complaint in verdicts if error and not complaint]
    refused = sum(complaint is not None for _, complaint in verdicts)
    print(f"of {MUTATIONS}, the server refuses {refused}; missed: {len(missed)}, stricter: {len(stricter)}")
    print(*missed, *stricter, sep="\n")
    assert verdicts[0] == (None, None)
    assert MUTATIONS / 3 < refused < MUTATIONS * 0.9
    assert [error for error in stricter if not any(reason in error for reason in REASONS)] == []
    assert len(missed) + len(stricter) <= 0.03 * MUTATIONS
