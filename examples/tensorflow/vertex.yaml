# gcloud ai custom-jobs create --region REGION --display-name tensorflow --config vertex.yaml
workerPoolSpecs:
  - replicaCount: 1
    machineSpec: &machine
      machineType: n1-standard-4
    containerSpec: &container
      imageUri: YOUR_IMAGE # with muster, TensorFlow and train.py
      command: [muster, run, --framework, tensorflow, --, python, train.py]
  - replicaCount: 1
    machineSpec: *machine
    containerSpec: *container
