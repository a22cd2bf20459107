$schema: https://azuremlschemas.azureedge.net/latest/commandComponent.schema.json
type: command
name: fit
version: 1
display_name: Fit
is_deterministic: false
code: src
environment: azureml:heron@latest
inputs:
  data: {type: uri_folder, description: The table.}
  rate: {type: number, default: 0.1, min: 0, max: 1}
  seed: {type: integer, optional: true}
  kind: {type: string, default: grey, enum: [grey, purple]}
outputs:
  model: {type: uri_folder}
command: python fit.py ${{inputs.data}} ${{inputs.rate}} ${{inputs.kind}} ${{outputs.model}} $[[--seed ${{inputs.seed}}]]
distribution: {type: mpi, process_count_per_instance: 1}
resources: {instance_count: 1}
