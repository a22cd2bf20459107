# gcloud ai hp-tuning-jobs create --region REGION --display-name tuning --config vertex.yaml
maxTrialCount: 5
parallelTrialCount: 2
studySpec:
  algorithm: RANDOM_SEARCH
  metrics:
    - {metricId: loss, goal: MINIMIZE}
  parameters:
    - parameterId: rate
      scaleType: UNIT_LOG_SCALE
      doubleValueSpec: {minValue: 0.0001, maxValue: 1}
trialJobSpec:
  workerPoolSpecs:
    - replicaCount: 1
      machineSpec:
        machineType: n1-standard-4
      containerSpec:
        imageUri: YOUR_IMAGE # with muster, Python and objective.py
        command: [muster, run, --, python3, objective.py]
