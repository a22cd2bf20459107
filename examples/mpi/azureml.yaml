# az ml job create --file azureml.yaml
type: command
code: .
command: muster run --framework mpi -- python train.py
environment:
  image: YOUR_IMAGE # with muster and mpi4py
compute: azureml:YOUR_CLUSTER
distribution:
  type: pytorch
  process_count_per_instance: 1
resources:
  instance_count: 2
