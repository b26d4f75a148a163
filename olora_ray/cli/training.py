"""`train`, `tune`, `ablate`, `doctor` and `fetch`: the commands that train, or prepare for it."""

from olora_ray.cli.printing import print_summary
from olora_ray.studies.arguments import (
    AblateArguments,
    ClusterArguments,
    InputArguments,
    TrainArguments,
    TuneArguments,
)


def train(arguments: TrainArguments) -> None:
    from olora_ray.studies.train import train

    print_summary(train(arguments))


def tune(arguments: TuneArguments) -> None:
    from olora_ray.studies.tune.command import tune

    print_summary(tune(arguments))


def ablate(arguments: AblateArguments) -> None:
    from olora_ray.studies.ablate.command import ablate

    print_summary(ablate(arguments))


def doctor(arguments: ClusterArguments) -> None:
    from olora_ray.studies.doctor import examine

    examine(arguments)


def fetch(arguments: InputArguments) -> None:
    from olora_ray.studies.fetch import fetch

    fetch(arguments)
