"""Trains Muster and scikit-learn alike on three splits of a table, and prints their mean accuracy or R²."""

import json
import statistics
import subprocess
import sys

import pandas as pd
import rdata
from sklearn import compose, impute, metrics, model_selection, neural_network, pipeline, preprocessing

muster, file, label, epochs = sys.argv[1:]
table = pd.read_csv(file) if file.endswith(".csv") else next(iter(rdata.read_rda(file).values()))
table.columns = list(map(str, table.columns))
table = table.dropna(subset=[label])
numbers = [name for name in table.select_dtypes("number") if name != label]
categories = [name for name in table if name not in (*numbers, label)]
regression = pd.api.types.is_numeric_dtype(table[label])
score = metrics.r2_score if regression else metrics.accuracy_score


def by_sklearn(train, test):
    settings = {"hidden_layer_sizes": (128, 64), "max_iter": int(epochs), "batch_size": 64, "random_state": 0}
    network = neural_network.MLPClassifier(**settings)
    if regression:
        network = neural_network.MLPRegressor(**settings)
        network = compose.TransformedTargetRegressor(network, transformer=preprocessing.StandardScaler())
    encoder = compose.make_column_transformer(
        (pipeline.make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), numbers),
        (preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
    )
    return pipeline.make_pipeline(encoder, network).fit(train, train[label]).predict(test)


def by_muster(train, test):
    """The test rows are only reported on: with no --patience they do not affect the model."""
    train.to_csv("a.csv", index=False)
    test.to_csv("b.csv", index=False)
    options = ["--label", label, "--categorical", ",".join(categories), "--hidden", "128,64", "--batch-size", "64"]
    options += ["--model", "mlp", "--epochs", epochs, "--procs-per-node", "2", "--device", "cpu"]
    subprocess.check_output([muster, "train", "--data", "a.csv", "--validation", "b.csv", *options])
    with subprocess.Popen([muster, "predict", "--model", "outputs", "--data", "b.csv"], stdout=subprocess.PIPE) as job:
        return pd.read_csv(job.stdout)["prediction"]


splits = [model_selection.train_test_split(table, test_size=0.25, random_state=seed) for seed in range(3)]
means = {
    name: round(statistics.mean(score(test[label], predict(train, test)) for train, test in splits), 4)
    for name, predict in {"muster": by_muster, "sklearn": by_sklearn}.items()
}
print("RESULT", json.dumps(means))
