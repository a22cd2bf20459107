# az ml job create --file azureml.yaml
type: sweep
trial:
  code: .
  command: muster run -- python3 objective.py --rate ${{search_space.rate}}
  environment:
    image: YOUR_IMAGE # with muster, libcurl and Python
compute: azureml:YOUR_CLUSTER
sampling_algorithm: grid
search_space:
  rate: {type: choice, values: [0.1, 0.01, 0.001]}
objective: {primary_metric: loss, goal: minimize}
limits: {max_total_trials: 3}
