"""Say which settings curbed forgetting, from the tables of a finished or a running study."""

import sys
from argparse import Namespace
from collections.abc import Iterable, Sequence
from pathlib import Path

from olora_ray.cli.command import Parser, run
from olora_ray.studies.arguments import Margin, checked, default_results
from olora_ray.utils.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    parser = Parser("analyze", __doc__)
    add = parser.add_argument
    add(
        "location",
        nargs="?",
        metavar="RESULTS",
        help="a folder, s3:// or gs:// (default: OLORA_RAY_RESULTS, else ~/olora_results)",
    )
    add("--results", metavar="URI", help="the same as RESULTS")
    add("--study", nargs="+", action="extend", metavar="NAME", help="only these (default: all)")
    add(
        "--import",
        dest="logs",
        metavar="DIR",
        help="first store the original code's all_results.json trees in RESULTS",
    )
    add("--compare", nargs=2, metavar="ARM", help="report on two: each STUDY/LABEL or a run id")
    add("--arms", nargs="+", action="extend", metavar="ARM", help="those that the figures follow")
    add("--margin", metavar="POINTS", help="a difference too small to matter (default: 2)")
    add(
        "--position",
        type=int,
        metavar="N",
        help="with --compare: the stage whose loss change and drift are shown (default: the last)",
    )
    add("--all", action="store_true", help="print every set-up and its main tables")
    add("--json", action="store_true", help="print JSON in place of text")
    add("--html", type=Path, metavar="FILE", help="write the report as one self-contained page")
    add("--figures", type=Path, metavar="DIR", help="save every figure there")
    add("--figure-format", choices=["svg", "pdf"], help="default: svg")
    add("--tables", type=Path, metavar="DIR", help="save every table there")
    add("--table-format", choices=["csv", "md", "tex"], help="default: csv")
    return run(parser, argv, _analyze)


def _analyze(arguments: Namespace) -> None:
    _check(arguments)
    margin = checked(Margin, margin=arguments.margin).margin
    # pandas is imported only now, so that --help and a wrong flag are answered at once.
    from olora_ray.analysis import importing, load, report
    from olora_ray.analysis.report import chapters
    from olora_ray.analysis.results import MARGIN

    location, study = _place(arguments)
    if arguments.logs is not None:
        stored = importing.import_logs(arguments.logs, location)
        _note(f"Runs imported into {location}: {len(stored)}")
        study = study or [importing.STUDY]
    results = load(location, study, margin=margin or MARGIN)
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
        _note(f"warning: {results.files.describe(name)} is damaged and was left out.")


def _place(arguments: Namespace) -> tuple[str, list[str] | None]:
    """In `--study NAME RESULTS` the last word is the location, as it was with one name allowed."""
    location, studies = arguments.location or arguments.results, arguments.study
    last = studies[-1] if studies and len(studies) > 1 else None
    if not location and last and ("/" in last or Path(last).expanduser().is_dir()):
        return last, studies[:-1]
    return location or default_results(), studies


def _check(arguments: Namespace) -> None:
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
    _note(f"Wrote {paths[0]}" if len(paths) == 1 else f"Wrote {len(paths)} files to {folder}")


def _note(text: str) -> None:
    """Standard output holds the report alone, so that it can be piped."""
    print(text, file=sys.stderr)


if __name__ == "__main__":
    sys.exit(main())
