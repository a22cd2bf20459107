$schema: https://azuremlschemas.azureedge.net/latest/sweepJob.schema.json
type: sweep
compute: azureml:pool
trial:
  code: src
  command: python fit.py ${{search_space.rate}} ${{search_space.width}} ${{search_space.noise}} ${{inputs.epochs}}
  environment: {image: "registry.invalid/heron:1"}
  distribution: {type: tensorflow, worker_count: 1}
inputs: {epochs: 3}
sampling_algorithm: {type: random, seed: 5, rule: sobol}
search_space:
  rate: {type: loguniform, min_value: -9, max_value: -2}
  width: {type: choice, values: [64, 128]}
  noise: {type: qnormal, mu: 0, sigma: 2, q: 1}
objective: {primary_metric: loss, goal: minimize}
early_termination: {type: bandit, slack_factor: 0.1, evaluation_interval: 2}
limits: {max_total_trials: 4, max_concurrent_trials: 2, timeout: 600}
