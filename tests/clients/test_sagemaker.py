"""Our SM_* variables, against those that the sagemaker-training package computes from the same files."""

import json
import shlex

import pytest
from harness import CACHE, MUSTER, OFFLINE, results, run, sagemaker, succeeded

TOOLKIT = """
import json
from sagemaker_training.environment import Environment
print("RESULT", json.dumps(Environment().to_env_vars()))
"""
GROUPS = [
    {"instance_group_name": "cpu", "instance_type": "ml.c5.xlarge", "hosts": ["algo-1"]},
    {"instance_group_name": "gpu", "instance_type": "ml.p4d.24xlarge", "hosts": ["algo-3", "algo-2"]},
]
CHANNEL = {"TrainingInputMode": "File", "S3DistributionType": "FullyReplicated", "RecordWrapperType": "None"}
JOBS = {
    "bare": {},
    "usual": {
        "resources": {
            "hosts": ["algo-1", "algo-10", "algo-2"],
            "current_host": "algo-10",
            "network_interface_name": "eth1",
        },
        "hyperparameters": {
            **{"batch-size": "128", "lr": "0.001", "name": '"a b"', "raw": "not json", "amp": "true", "k": "3"},
            **{"sagemaker_program": '"train.py"', "sagemaker_region": '"us-east-1"', "sagemaker_job_name": '"job"'},
            **{"sagemaker_submit_directory": '"s3://bucket/source.tar.gz"', "sagemaker_container_log_level": "10"},
        },
        "channels": {"train": CHANNEL, "held-out": {**CHANNEL, "ContentType": "text/csv"}},
    },
    "mixed cluster": {
        "resources": {
            **{"hosts": ["algo-1", "algo-2", "algo-3"], "current_host": "algo-2", "network_interface_name": "eth0"},
            **{"current_group_name": "gpu", "current_instance_type": "ml.p4d.24xlarge", "instance_groups": GROUPS},
        },
        "hyperparameters": {"sagemaker_distribution_instance_groups": '["gpu"]', "sagemaker_mpi_enabled": "true"},
    },
}


def parsed(variables):
    def value_of(text):
        try:
            return json.loads(text)
        except ValueError:
            return text

    return {name: value_of(text) for name, text in variables.items() if name.startswith("SM_")}


@pytest.mark.parametrize("job", JOBS)
def test_the_variables_are_the_toolkits(job):
    env = {**sagemaker(**JOBS[job]), "AWS_EC2_METADATA_DISABLED": "true"}
    [theirs] = results(succeeded(run([*OFFLINE, CACHE / "sagemaker/bin/python", "-c", TOOLKIT], env)))
    # The hosts are data, so nothing may start.
    plan = succeeded(run([*OFFLINE, MUSTER, "run", "--dry-run", "--", "true"], env))
    ours = dict(shlex.split(line)[0].split("=", 1) for line in plan.splitlines() if line.startswith("  SM_"))
    ours, theirs = parsed(ours), parsed(theirs)
    assert ours.pop("SM_TRAINING_ENV") == theirs.pop("SM_TRAINING_ENV")
    assert ours == theirs
