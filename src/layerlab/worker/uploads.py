"""Keeps a program's loggers from uploading a run, by variables that they read."""

from __future__ import annotations

from collections.abc import Mapping

_TURNED_OFF = {
    "WANDB_MODE": "disabled",
    "WANDB_X_FILES_DIR": "/tmp",  # programs save into `run.dir`, which a disabled run does not make
    "COMET_START_ONLINE": "0",
    "COMET_AUTO_LOG_DISABLE": "1",
    "NEPTUNE_MODE": "debug",
    "CLEARML_OFFLINE_MODE": "1",
    "SWANLAB_MODE": "disabled",
    # These are set, and not removed, so that no .env file sets them. No other store has the user's run.
    **dict.fromkeys(("MLFLOW_TRACKING_URI", "MLFLOW_REGISTRY_URI", "MLFLOW_RUN_ID"), ""),
}
# MLflow's default is a database, which its client for servers, mlflow-skinny, cannot open.
_EMPTY_STORE = {"MLFLOW_TRACKING_URI": "/tmp/layerlab-mlruns", "MLFLOW_ALLOW_FILE_STORE": "true"}
_DEFAULT_EXPERIMENT = "0"


def without_uploads(env: Mapping[str, str]) -> dict[str, str]:
    """Any store of MLflow that is named is replaced, since even a local one may keep its artifacts in a bucket."""
    store = _EMPTY_STORE if env.get("MLFLOW_TRACKING_URI") else {}
    experiment = "" if env.get("MLFLOW_EXPERIMENT_NAME") else _DEFAULT_EXPERIMENT
    return {**env, **_TURNED_OFF, **store, "MLFLOW_EXPERIMENT_ID": experiment}
