"""Copy the `runs`, `stages` and `scores` of each study into one small file apiece.

    python findings/pack.py RESULTS findings/constraints lambda1 controls

Runs that are packed already stay, so a study can be trained in several stores. Weights, reports and
the commands, which name folders of the machine that ran them, stay behind. `--answers SPLIT` also
copies the score of each row of that split, without any text.
"""

import argparse

import pyarrow as pa
import pyarrow.compute as pc

from olora_ray import analysis
from olora_ray.store import tables
from olora_ray.store.files import Files
from olora_ray.store.studies import read_study, write_study


def pack(results: str, folder: str, studies: list[str], answers: str | None = None) -> None:
    target = Files(folder)
    for study in studies:
        loaded = analysis.load(results, study)
        for table in ("runs", "stages", "scores"):
            parts = [_part(loaded.files, table, run_id) for run_id in loaded.runs.run_id]
            if target.exists(tables.name_of(table, study)):
                packed = _part(target, table, study)
                parts.insert(0, packed.filter(~pc.field("run_id").isin(loaded.runs.run_id)))
            rows = pa.concat_tables(parts, promote_options="default")
            tables.write_part(target, table, study, rows.combine_chunks())
        for score in loaded.scores[loaded.scores.split == answers].itertuples():
            _copy_answers(loaded.files, target, f"{score.stage_id}-{score.eval_id}")
        record = read_study(loaded.files, study)
        if record and record["winners"]:
            kept = {key: record[key] for key in ("study", "winners", "adaptive") if key in record}
            write_study(target, study, kept)


def _copy_answers(source: Files, target: Files, part: str) -> None:
    rows = _part(source, "answers", part)
    no_text = pa.nulls(len(rows), pa.string())
    rows = rows.set_column(rows.column_names.index("prediction"), "prediction", no_text)
    tables.write_part(target, "answers", part, rows)


def _part(files: Files, table: str, part: str) -> pa.Table:
    found = tables.read_part(files, table, part)
    if found is None:
        raise SystemExit(f"The {table} of {part} are missing or damaged.")
    return found[0]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("results")
    parser.add_argument("folder")
    parser.add_argument("studies", nargs="+")
    parser.add_argument("--answers", choices=["validation", "test"])
    pack(**vars(parser.parse_args()))
