"""Experiment trackers, which get each run's settings, losses and scores as its stages end."""

TRACKERS = {
    "tensorboard": "olora_ray.execution.tracking.tensorboard:TensorBoardRun",
    "wandb": "olora_ray.execution.tracking.wandb:WandbRun",
    "mlflow": "olora_ray.execution.tracking.mlflow:MlflowRun",
}
"""Each tracker's class. Its key is also the name of its package, and of the extra that has it."""
