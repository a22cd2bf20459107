# Two Jobs of two pods each, which all train together. A JobSet makes its own Service.
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: egret}
spec:
  replicatedJobs:
    - name: workers
      replicas: 2
      template:
        spec:
          completions: 2
          parallelism: 2
          template:
            spec:
              containers:
                - name: trainer
                  image: registry.invalid/trainer:1
                  command: [muster, run, --nodes, "4", --]
                  args: [python, train.py]
                  # Each Job counts its pods from 0. With `replicas: 1`, these two are not needed.
                  env:
                    - name: MUSTER_JOB_INDEX
                      valueFrom:
                        fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/job-index']"}
                    - name: MUSTER_JOB_COUNT
                      valueFrom:
                        fieldRef: {fieldPath: "metadata.labels['jobset.sigs.k8s.io/replicatedjob-replicas']"}
