"""Task folders for tests."""

import json
import textwrap

from olora_ray.data.sources import open_source


def folder_of(root, files):
    for name, content in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        text = textwrap.dedent(content) if isinstance(content, str) else json.dumps(content)
        path.write_bytes(text.encode())
    return root


def authors_task(place, labels=("Good", "Bad")):
    """The files of one task in the authors' layout, with two rows in each part."""
    files = {f"{place}/labels.json": list(labels)}
    for part in ("train", "test"):
        rows = [{"sentence": f"{part} {i}", "label": label} for i, label in enumerate(labels)]
        files[f"{place}/{part}.json"] = rows
    return files


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def own_task(root, rows, yaml=None, **files):
    """Save `rows`, a list or the text of a CSV file, as the task `t`. Return its source."""
    train = {"t/train.csv": rows} if isinstance(rows, str) else {"t/train.jsonl": lines(rows)}
    others = {f"t/{part}.jsonl": lines(own) for part, own in files.items()}
    return open_source(folder_of(root, train | others | ({"t.yaml": yaml} if yaml else {})))


def offered(error):
    """Return the lines of a task file that a refusal sets apart."""
    return textwrap.dedent(str(error.value).split("\n\n")[1])
