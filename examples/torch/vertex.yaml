# gcloud ai custom-jobs create --region REGION --display-name torch --config vertex.yaml
workerPoolSpecs:
  - replicaCount: 1
    machineSpec: &machine
      machineType: n1-standard-4
    containerSpec: &container
      imageUri: YOUR_IMAGE # with muster, PyTorch and train.py
      command: [muster, run, --framework, torch, --, python, train.py]
  - replicaCount: 1
    machineSpec: *machine
    containerSpec: *container
