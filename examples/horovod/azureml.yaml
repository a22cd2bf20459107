# az ml job create --file azureml.yaml
type: command
code: .
command: muster run --framework horovod -- python train_tensorflow.py
environment:
  image: YOUR_IMAGE # with muster, Horovod, TensorFlow and mpirun
compute: azureml:YOUR_CLUSTER
distribution:
  type: mpi
  process_count_per_instance: 1
resources:
  instance_count: 2
