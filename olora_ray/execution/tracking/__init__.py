"""Experiment trackers, which get each run's settings, losses and scores as its stages end."""

TRACKERS = {
    "tensorboard": "olora_ray.execution.tracking.tensorboard:TensorBoardRun",
    "wandb": "olora_ray.execution.tracking.wandb:WandbRun",
    "mlflow": "olora_ray.execution.tracking.mlflow:MlflowRun",
}
"""A tracker is named for the package that it needs, and so is the extra that installs it."""
