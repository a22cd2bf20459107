"""XGBoost by Kubeflow's convention. Each worker has rows of one label only, so the model must come from them all."""

import json
import os

import numpy as np
import xgboost as xgb
from xgboost import collective
from xgboost.tracker import RabitTracker

task, workers = int(os.environ["DMLC_TASK_ID"]), int(os.environ["DMLC_NUM_WORKER"])
host, port = os.environ["DMLC_TRACKER_URI"], int(os.environ["DMLC_TRACKER_PORT"])
if task == 0:
    tracker = RabitTracker(host_ip=host, n_workers=workers, port=port)
    tracker.start()

with collective.CommunicatorContext(dmlc_tracker_uri=host, dmlc_tracker_port=port, dmlc_task_id=str(task)):
    rows = xgb.DMatrix(np.full((50, 1), task), label=np.full(50, task))
    model = xgb.train({"eta": 1, "lambda": 0, "nthread": 1}, rows, num_boost_round=3)
    predicted = model.inplace_predict(np.arange(workers).reshape(-1, 1))
    if collective.get_rank() == 0:
        is_right = bool(np.allclose(predicted, np.arange(workers), atol=0.01))
        print("RESULT", json.dumps({"world_size": collective.get_world_size(), "ok": is_right}))
