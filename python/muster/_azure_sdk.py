"""The objects of Azure's two SDKs, as job files. An SDK is imported only when one of its objects is given.

Some mistakes are lost once an object has become a job file. Those go into `mistakes`, as places and messages.
"""

from __future__ import annotations

import os
import re
import shlex
import sys
from typing import Any


def is_local(path: str) -> bool:
    return os.path.isabs(path) or not re.search(r"[:@]|\$\{\{", path)


def restore_code(program: dict[str, Any], folder: str) -> None:
    """A folder that the SDK does not find from the working folder is dumped as if it were an asset."""
    code = re.sub("^azureml:", "", program.get("code", ""))
    if code and is_local(code):
        program["code"] = os.path.abspath(os.path.join(folder, code))


def restore_inputs(dumped: dict[str, Any], job: Any, folder: str, place: str, mistakes: list[tuple[str, str]]) -> None:
    """The SDK's dump differs from what it submits: True is 1 there, and a local path has the prefix of an asset."""
    from azure.ai.ml import Input
    from azure.ai.ml.entities import Pipeline, PipelineComponent, PipelineJob
    from azure.ai.ml.entities._job.sweep.search_space import Choice, SweepDistribution

    inputs = dumped.get("inputs") or {}
    for name in set(inputs) & set(getattr(job, "inputs", None) or {}):
        # A pipeline and its steps wrap each value.
        value = getattr(job.inputs[name], "_data", job.inputs[name])
        if isinstance(value, bool):
            inputs[name] = value
        elif isinstance(value, SweepDistribution):
            inputs[name] = "$" + name
            mistakes.append((f"{place}inputs.{name}", "is a distribution, but this is no sweep; cure: call .sweep()"))
        elif isinstance(value, Input) and isinstance(value.path, (str, os.PathLike)):
            path = os.fspath(value.path)
            if is_local(path):
                inputs[name]["path"] = os.path.abspath(os.path.join(folder, path))

    for name, parameter in (getattr(job, "search_space", None) or {}).items():
        if isinstance(parameter, Choice) and all(isinstance(value, bool) for value in parameter.values or [None]):
            dumped["search_space"][name]["values"] = [str(value) for value in parameter.values]

    steps, dumped_steps = {}, {}
    if isinstance(job, PipelineJob) and "jobs" in dumped:
        steps, dumped_steps = job.jobs, dumped["jobs"]
    elif isinstance(job, Pipeline) and isinstance(job.component, PipelineComponent):
        steps, dumped_steps = job.component.jobs, dumped["component"]["jobs"]
    for name, step in steps.items():
        restore_inputs(dumped_steps[name], step, folder, f"{place}jobs.{name}.", mistakes)


def from_azure_ai_ml(job: Any, mistakes: list[tuple[str, str]]) -> dict[str, Any]:
    from azure.ai.ml.entities import Component, Job

    if isinstance(job, Component):
        return {**job._to_dict(), "$schema": "azureml/Component"}
    if not isinstance(job, Job):
        raise TypeError(f"expected a job or a component of azure-ai-ml, but got a {type(job).__name__}")
    folder = job.base_path
    # What command() and sweep() return is a pipeline's step until it is submitted.
    if hasattr(type(job), "_to_job"):
        job = job._to_job()
    dumped = {key: value for key, value in job._to_dict().items() if value is not None}
    restore_code(dumped.get("trial", dumped), folder)
    restore_inputs(dumped, job, folder, "", mistakes)
    return {**dumped, "$schema": "azureml/Job"}


def distribution_of(config: Any) -> dict[str, Any] | None:
    framework, communicator = str(config.framework).lower(), str(config.communicator).lower()
    if communicator.endswith("mpi"):
        return {"type": "mpi", "process_count_per_instance": config.mpi.process_count_per_node}
    if framework == "pytorch" and communicator != "none":
        processes = config.pytorch.process_count or config.node_count
        return {"type": "pytorch", "process_count_per_instance": processes / config.node_count}
    if communicator == "parameterserver":
        counts = config.tensorflow
        return {
            "type": "tensorflow",
            "worker_count": counts.worker_count,
            "parameter_server_count": counts.parameter_server_count,
        }
    return None


def placeholder_of(data: Any, job: dict[str, Any]) -> str:
    """Declares a data set as an input or an output of `job`."""
    is_output = "Output" in type(data).__name__
    section = "outputs" if is_output else "inputs"
    name = getattr(data, "name", None) or getattr(data, "data_reference_name", None) or f"{section}{len(job[section])}"
    job[section][name] = {"type": "uri_folder"} if is_output else {"type": "uri_folder", "path": f"azureml:{name}:1"}
    return f"${{{{{section}.{name}}}}}"


def words_of(arguments: Any, place: str, job: dict[str, Any], mistakes: list[tuple[str, str]]) -> list[str]:
    if arguments and isinstance(arguments, str):
        return [arguments]
    words = []
    for index, argument in enumerate(arguments or []):
        if isinstance(argument, (list, tuple, dict, set)):
            message = (
                f"is a {type(argument).__name__}, to which the service answers HTTP 400; cure: run the program under "
                "`muster run --`, and give it the one argument muster.pack_args([...])"
            )
            mistakes.append((f"{place}[{index}]", message))
        elif type(argument).__module__.startswith("azureml."):
            words.append(placeholder_of(argument, job))
        else:
            # The words of a command are read by a shell, and those for a script are not.
            words.append(str(argument) if place == "command" else shlex.quote(str(argument)))
    return words


def from_azureml_core(script_run: Any, mistakes: list[tuple[str, str]]) -> dict[str, Any]:
    from azureml.core import ScriptRunConfig
    from azureml.core.script_run_config import get_run_config_from_script_run

    if not isinstance(script_run, ScriptRunConfig):
        raise TypeError(f"expected a ScriptRunConfig of azureml-core, but got a {type(script_run).__name__}")
    config = get_run_config_from_script_run(script_run)
    job: dict[str, Any] = {"$schema": "azureml/Job", "type": "command", "inputs": {}, "outputs": {}}
    words = words_of(config.command, "command", job, mistakes)
    if not words and config.script:
        words = [shlex.quote(sys.executable), shlex.quote(os.fspath(config.script))]
    words += words_of(config.arguments, "arguments", job, mistakes)
    if words:
        job["command"] = " ".join(words)
    job["code"] = os.path.abspath(script_run.source_directory)
    if config.script and not os.path.exists(os.path.join(job["code"], config.script)):
        mistakes.append(("script", f"is not in {job['code']}; cure: give its path from the source_directory"))
    job["environment"] = "azureml:unused:1"
    job["environment_variables"] = {**config.environment.environment_variables, **config.environment_variables}
    job["resources"] = {"instance_count": config.node_count}
    if distribution := distribution_of(config):
        job["distribution"] = distribution
    return job
