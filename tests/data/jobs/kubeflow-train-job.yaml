apiVersion: trainer.kubeflow.org/v1alpha1
kind: ClusterTrainingRuntime
metadata: {name: marsh}
spec:
  mlPolicy: {numNodes: 2, torch: {numProcPerNode: 2}}
  template:
    spec:
      replicatedJobs:
        - name: node
          template:
            spec:
              template:
                spec:
                  containers:
                    - name: node
                      image: registry.invalid/heron:1
                      command: [muster, run, --, sh, -c]
                      env: [{name: BIRD, value: heron}]
---
apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata: {name: heron}
spec:
  runtimeRef: {name: marsh}
  trainer:
    args: ['echo "$RANK of $WORLD_SIZE: $NAME on $(PET_NNODES) pods"']
    env: [{name: NAME, value: grey $(BIRD)}]
