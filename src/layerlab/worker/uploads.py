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
    "MLFLOW_REGISTRY_URI": "",  # it is then the tracking store
}
# MLflow's default is a database, which its client for servers, mlflow-skinny, cannot open.
_IN_PLACE_OF_A_SERVER = {"MLFLOW_TRACKING_URI": "mlruns", "MLFLOW_ALLOW_FILE_STORE": "true"}
_DEFAULT_EXPERIMENT = "0"


def without_uploads(env: Mapping[str, str]) -> dict[str, str]:
    """A local store of MLflow stays, since the program may read from it. Its files are protected like any others."""
    store = env.get("MLFLOW_TRACKING_URI", "")
    if store.startswith(("file:", "sqlite:", "/", ".")):
        return {**env, **_TURNED_OFF}
    # A server's run or experiment is in no local store. These are set, and not removed, so that no .env file sets them.
    experiment = "" if env.get("MLFLOW_EXPERIMENT_NAME") else _DEFAULT_EXPERIMENT
    no_server = {"MLFLOW_TRACKING_URI": "", "MLFLOW_RUN_ID": "", "MLFLOW_EXPERIMENT_ID": experiment}
    return {**env, **_TURNED_OFF, **no_server, **(_IN_PLACE_OF_A_SERVER if store else {})}
