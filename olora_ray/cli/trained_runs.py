"""`export`, `predict` and `evaluate`: the commands that use a trained run."""

import sys

from olora_ray.cli.printing import note, print_json
from olora_ray.domain import marks
from olora_ray.studies.arguments import EvaluateArguments, ExportArguments, PredictArguments


def export(arguments: ExportArguments) -> None:
    from olora_ray.trained.export import export

    done = export(arguments)
    kind = "merged model" if done.merged else "PEFT adapter"
    run = f"run {done.run_id} of study {done.study}"
    print(f"Wrote {run} after task {done.position} as a {kind} to {done.folder}")
    if compression := done.compression:
        from olora_ray.analysis.formats import rows_as_terminal

        how = (
            "the tasks' statistics" if compression.is_weighted else "size alone, with no statistics"
        )
        print(f"Compressed by {how}{marks.in_brackets(compression.mark)}:")
        print(rows_as_terminal(compression.rows()))
    elif arguments.rank:
        print(f"Its rank is no more than {arguments.rank}, so it is whole.")
    print(f"{done.folder / 'README.md'} shows how to load and prompt it.")


def predict(arguments: PredictArguments) -> None:
    from olora_ray.analysis.formats import as_csv
    from olora_ray.trained.predict import predict

    done = predict(arguments)
    if arguments.to:
        note(f"Wrote {arguments.to}")
    else:
        sys.stdout.write(as_csv(done.rows))
    if done.accuracy is not None:
        mark = " (generated tasks)" if done.generated else marks.in_brackets(done.mark)
        right = round(done.accuracy * done.labelled / 100, 2)
        note(f"Accuracy {done.accuracy:.2f}{mark}: {right:.10g} of {done.labelled} labelled rows.")


def evaluate(arguments: EvaluateArguments) -> None:
    from olora_ray.cli import listing
    from olora_ray.studies.inventory.overview import as_entries
    from olora_ray.trained.evaluate import evaluate

    scores = as_entries(evaluate(arguments))
    if arguments.json:
        print_json({"scores": scores})
    else:
        mark = marks.in_brackets(scores[0]["mark"])
        print(f"Added to the scores of run {scores[0]['run_id']}{mark}:\n{listing.scores(scores)}")
