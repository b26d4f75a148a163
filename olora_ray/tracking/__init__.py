"""Experiment trackers, which get each run's settings, losses and scores as its stages end."""

TRACKERS = {
    "tensorboard": "olora_ray.tracking.tensorboard:TensorBoardRun",
    "wandb": "olora_ray.tracking.wandb:WandbRun",
    "mlflow": "olora_ray.tracking.mlflow:MlflowRun",
}
"""Each has the name of the package that it needs, and of the extra that installs that."""
