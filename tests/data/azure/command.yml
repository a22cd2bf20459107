$schema: https://azuremlschemas.azureedge.net/latest/commandJob.schema.json
type: command
name: heron
display_name: Heron
experiment_name: birds
description: Counts herons.
tags: {team: marsh}
code: src
command: python fit.py ${{inputs.data}} --epochs ${{inputs.epochs}} --fast ${{inputs.fast}} ${{outputs.model}}
environment: azureml:heron:1
environment_variables: {LEVEL: debug}
compute: azureml:pool
identity: {type: managed, client_id: abc}
inputs:
  data: {type: uri_folder, path: "azureml:photos:1", mode: ro_mount}
  epochs: 3
  fast: true
outputs:
  model: {type: uri_folder, mode: rw_mount, name: heron, version: 1}
distribution: {type: pytorch, process_count_per_instance: 1}
resources: {instance_count: 2, instance_type: Standard_D2_v2, shm_size: 2g, docker_args: --ipc=host}
limits: {timeout: 3600}
queue_settings: {job_tier: spot}
services:
  board: {type: tensor_board, log_dir: logs, nodes: all}
