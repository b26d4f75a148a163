"""`analyze`: print the report of a store, and save its page, figures and tables."""

from collections.abc import Iterable
from pathlib import Path

from olora_ray.cli.printing import note
from olora_ray.studies.arguments import AnalyzeArguments
from olora_ray.utils.errors import InputError


def analyze(arguments: AnalyzeArguments) -> None:
    _check(arguments)
    from olora_ray.analysis import importing, load, report
    from olora_ray.analysis.report import chapters
    from olora_ray.analysis.results import MARGIN
    from olora_ray.store.files import location_or_default

    location = location_or_default(arguments.location or arguments.results)
    study = arguments.study
    if arguments.logs is not None:
        stored = importing.import_logs(arguments.logs, location)
        note(f"Runs imported into {location}: {len(stored)}")
        study = study or [importing.STUDY]
    results = load(location, study, margin=arguments.margin or MARGIN)
    parts = chapters(results, arguments.compare, arguments.position, arguments.arms)
    if arguments.html:
        page = report.page(results, parts).encode()
        _save("--html", arguments.html.parent, [(arguments.html.name, page)])
    if arguments.figures:
        figures = report.figure_files(parts, arguments.figure_format or "svg")
        _save("--figures", arguments.figures, figures)
    if arguments.tables:
        _save(
            "--tables",
            arguments.tables,
            report.table_files(parts, arguments.table_format or "csv"),
        )
    # After the files, which a pipe that closes early must not cost.
    as_text = report.everything if arguments.all else report.terminal
    print(report.as_json(results, parts) if arguments.json else as_text(parts))
    for name in results.damaged:
        note(f"warning: {results.files.describe(name)} is damaged and was left out.")


def _check(arguments: AnalyzeArguments) -> None:
    if arguments.compare and arguments.arms:
        raise InputError("--arms has no effect with --compare, whose two arms the figures show.")
    if arguments.location and arguments.results:
        raise InputError(
            f"RESULTS is {arguments.location} and --results is {arguments.results}. Give only one."
        )
    needs = {"position": "compare", "figure_format": "figures", "table_format": "tables"}
    for name, needed in needs.items():
        if getattr(arguments, name) is not None and getattr(arguments, needed) is None:
            raise InputError(f"--{name.replace('_', '-')} has no effect without --{needed}.")


def _save(flag: str, folder: Path, files: Iterable[tuple[str, bytes]]) -> None:
    paths = []
    for name, content in files:
        paths.append(path := folder.expanduser() / name)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        except OSError as error:
            raise InputError(f"{flag}: {path} cannot be written: {error.strerror}.") from None
    note(f"Wrote {paths[0]}" if len(paths) == 1 else f"Wrote {len(paths)} files to {folder}")
