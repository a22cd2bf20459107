# gcloud ai custom-jobs create --region REGION --display-name dask --config vertex.yaml
workerPoolSpecs:
  - replicaCount: 1
    machineSpec: &machine
      machineType: n1-standard-4
    containerSpec: &container
      imageUri: YOUR_IMAGE # with muster, Dask and driver.py
      command: [muster, run, --framework, dask, --, python, driver.py]
  - replicaCount: 1
    machineSpec: *machine
    containerSpec: *container
