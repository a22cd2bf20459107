"""gcloud's local trainer, and the `train` of SageMaker's toolkit. Each runs in a network that has only loopback."""

from pathlib import Path

import pytest
from harness import BUILD, CACHE, OFFLINE, SHOW, results, run, sagemaker, succeeded


def test_a_job_of_gclouds_that_succeeds_at_once_says_no_error():
    Path("trainer").mkdir()
    Path("trainer/task.py").write_text("import os, sys; os.execvp('muster', ['muster', 'run', *sys.argv[1:]])")
    env = {
        "PATH": f"{BUILD}/bin:{CACHE}/gcloud/bin:/usr/bin:/bin:/usr/sbin",
        "CLOUDSDK_CONFIG": str(Path.cwd()),
        "CLOUDSDK_CORE_CHECK_GCE_METADATA": "false",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        **{f"GCE_METADATA_{name}": "127.0.0.1:9" for name in ("ROOT", "HOST", "IP")},
    }
    shape = ["--distributed", "--worker-count", 2, "--parameter-server-count", 1]
    train = ["gcloud", "ai-platform", "local", "train", "--package-path", "trainer", "--module-name", "trainer.task"]
    done = run([*OFFLINE, *train, *shape, "--", *SHOW], env)
    assert sorted(worker["RANK"] for worker in results(succeeded(done))) == ["0", "1", "2"]
    assert "error" not in done.stderr


@pytest.mark.parametrize("passed_on", ['"$@"', ""])
def test_under_sagemakers_toolkit_each_hyperparameter_comes_once(passed_on):
    resources = {"hosts": ["localhost"], "current_host": "localhost", "network_interface_name": "lo"}
    env = sagemaker(resources, {"sagemaker_program": '"entry.sh"', "epochs": "3", "k": "2"})
    Path("ml/code").mkdir()
    Path("ml/code/entry.sh").write_text(f"#!/bin/sh\nexec {BUILD}/bin/muster run -- echo got {passed_on}\n")
    env |= {"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1"}
    assert "\ngot --epochs 3 -k 2\n" in "\n" + succeeded(run([*OFFLINE, CACHE / "sagemaker/bin/train"], env))
