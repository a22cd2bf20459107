# Two pods that train together. The Service gives them the names by which they find the first.
apiVersion: v1
kind: Service
metadata: {name: heron}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {batch.kubernetes.io/job-name: heron}
---
apiVersion: batch/v1
kind: Job
metadata: {name: heron}
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  podFailurePolicy:
    rules:
      - {action: FailJob, onExitCodes: {operator: In, values: [42]}}
      - {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
  template:
    spec:
      subdomain: heron
      restartPolicy: Never
      terminationGracePeriodSeconds: 120
      containers:
        - name: trainer
          image: registry.invalid/trainer:1
          command: [muster, run, --nodes, "2", --max-restarts, "3", --final-status, "42", --]
          args: [python, train.py]
          volumeMounts: [{name: shm, mountPath: /dev/shm}]
      volumes: [{name: shm, emptyDir: {medium: Memory}}]
