$schema: https://azuremlschemas.azureedge.net/latest/pipelineJob.schema.json
type: pipeline
display_name: Heron
settings: {default_compute: "azureml:pool", default_datastore: "azureml:blobs", continue_on_step_failure: false}
inputs:
  photos: {type: uri_folder, path: "azureml:photos:1"}
  nodes: 2
outputs:
  model: {type: uri_folder, mode: upload}
jobs:
  prepare:
    command: python fit.py ${{inputs.photos}} ${{outputs.table}}
    code: src
    environment: azureml:heron:1
    inputs: {photos: "${{parent.inputs.photos}}"}
    outputs:
      table: {type: uri_folder}
  fit:
    type: command
    component: ./component.yml
    inputs: {data: "${{parent.jobs.prepare.outputs.table}}", rate: 0.2}
    outputs: {model: "${{parent.outputs.model}}"}
    resources: {instance_count: "${{parent.inputs.nodes}}"}
  tune:
    type: sweep
    trial: ./component.yml
    inputs: {data: "${{parent.jobs.prepare.outputs.table}}"}
    sampling_algorithm: grid
    search_space:
      rate: {type: choice, values: [0.1, 0.2]}
    objective: {primary_metric: loss, goal: minimize}
    limits: {max_total_trials: 2}
