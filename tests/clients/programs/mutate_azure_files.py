"""Damages valid job files at random, and prints what azure-ai-ml and `muster check` each make of them."""

import copy
import datetime
import json
import logging
import random
import subprocess
import sys
from pathlib import Path

import yaml
from azure.ai.ml import load_component, load_job

VALUES = [None, 7, 0.5, True, "word", "azureml:thing", "2h", [1], ["a"], {"a": 1}, datetime.date(2024, 1, 1), "${{x}}"]


def places(node):
    """Each member and item, as its container and its key."""
    keys = list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else []
    for key in keys:
        yield node, key
        yield from places(node[key])


def mutate(job, chance):
    container, key = chance.choice(list(places(job)))
    before = container[key]
    kind = chance.choice(["replace", "replace", "replace", "remove", "misspell key", "misspell value"])
    if kind == "remove":
        del container[key]
    elif kind == "misspell key" and isinstance(key, str):
        container[key[:-1] + "x"] = container.pop(key)
    elif kind == "misspell value" and isinstance(before, str):
        container[key] = before[1:]
    else:
        container[key] = copy.deepcopy(chance.choice(VALUES))
        kind = f"replace with {container[key]!r}"
    return f"{key}: {str(before)[:40]}: {kind}"


def sdk_refusal(file, is_component):
    try:
        loaded = (load_component if is_component else load_job)(file)
        if hasattr(type(loaded), "_validate") and not (result := loaded._validate()).passed:
            return str(result.error_messages)
    except Exception as error:  # It refuses with exceptions of many kinds.
        return " ".join(str(error).split()) or type(error).__name__
    return None


def main(muster, count, seed, *originals):
    logging.disable(logging.CRITICAL)
    chance = random.Random(seed)
    cases = []
    for index in range(len(originals) + int(count)):
        original = Path(originals[index % len(originals)])
        job = yaml.safe_load(original.read_text())
        is_component = "Component" in job["$schema"]
        change = None if index < len(originals) else mutate(job, chance)
        file = original.with_name(f"case-{index}.yml")
        file.write_text(yaml.safe_dump(job, sort_keys=False))
        cases.append({"file": str(file), "of": original.name, "change": change, "sdk": sdk_refusal(file, is_component)})

    command = [muster, "check", "--json", "--platform", "azureml", *(case["file"] for case in cases)]
    findings = json.loads(subprocess.run(command, capture_output=True, check=False, timeout=600).stdout)["findings"]
    for case in cases:
        own = [finding for finding in findings if finding["file"] == case["file"]]
        case["errors"] = [finding["message"] for finding in own if finding["severity"] == "error"]
        case["warnings"] = [finding["message"] for finding in own if finding["severity"] == "warning"]
        print("RESULT", json.dumps(case))


main(*sys.argv[1:])
