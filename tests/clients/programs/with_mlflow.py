"""Runs a command beside a real MLflow server on loopback, and prints the metrics that the server then has."""

import json
import os
import socket
import subprocess
import sys
import time

import mlflow

URI = "http://127.0.0.1:5000"
command = ["mlflow", "server", "--port", "5000", "--workers", "1", "--backend-store-uri", "sqlite:///mlflow.db"]
with subprocess.Popen(command, env={**os.environ, "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}) as server:
    try:
        deadline = time.monotonic() + 120
        while socket.socket().connect_ex(("127.0.0.1", 5000)) != 0:
            assert time.monotonic() < deadline and server.poll() is None
            time.sleep(0.1)
        client = mlflow.MlflowClient(URI)
        run = client.create_run("0").info.run_id
        subprocess.run(sys.argv[1:], env={**os.environ, "MLFLOW_TRACKING_URI": URI, "MLFLOW_RUN_ID": run}, check=True)
        history = {name: client.get_metric_history(run, name) for name in client.get_run(run).data.metrics}
        values = {name: sorted([m.step, str(m.value)] for m in rows) for name, rows in history.items()}
        print("RESULT", json.dumps(values))
    finally:
        server.terminate()
