"""Record what a release offers: `python tests/release/pin.py COMMIT`.

Run it in a built checkout of the release, with that checkout's attnlib installed. It writes three
files beside itself, which the tests find by their names. They measure today's code with the same
functions.
"""

import csv
import dataclasses
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import tempfile
import typing
import zipfile
from pathlib import Path

import numpy as np

HERE, SITE = Path(__file__).parent, Path("_build/html")
MODULES = [
    "experiments",
    "right_key",
    "training",
    "transformer",
    "exercises",
    "recordings",
    "plotting",
    "notebook",
]
COMMANDS = ["attnlib audit", "booktools.build", "booktools.reseed"]


def releases():
    paths = sorted(HERE.glob("offered*.json"))
    return [json.loads(path.read_text(encoding="utf-8")) for path in paths]


def public_objects():
    """Each module's `__all__`, and the public methods of its classes."""
    for module in ["attnlib", *(f"attnlib.{name}" for name in MODULES)]:
        for name in pkgutil.resolve_name(module).__all__:
            found = pkgutil.resolve_name(f"{module}.{name}")
            yield f"{module}.{name}", found
            for member, value in vars(found).items() if inspect.isclass(found) else []:
                if inspect.isfunction(value) and not member.startswith("_"):
                    yield f"{module}.{name}.{member}", value


def described(found):
    """A signature without its types, a dictionary's keys, or None for another constant."""
    if not callable(found):
        return sorted(found) if isinstance(found, dict) else None
    parameters = inspect.signature(found).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def fields_of(found):
    if dataclasses.is_dataclass(found):
        return [field.name for field in dataclasses.fields(found)]
    return list(getattr(found, "_fields", []))


def length_of_result(found):
    """How many values a caller unpacks, by the annotation, which mypy holds the code to."""
    result = getattr(found, "__annotations__", {}).get("return")
    parts = typing.get_args(result)
    return len(parts) if typing.get_origin(result) is tuple and ... not in parts else None


def flags_of(command, root):
    arguments = [sys.executable, "-m", *command.split(), "--help"]
    usage = subprocess.check_output(arguments, cwd=root, text=True).partition("\n\n")[0]
    return re.findall(r"(?<![\w-])--[\w-]+", usage)


def pictures_in(notebook):
    outputs = [output for cell in notebook["cells"] for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


def watched(*, size=1.0, scale=0.5, cap=None, sink=False):
    """What `watch` sees in one layer, `attend`, in which each of four tokens picks one key."""
    import torch

    from attnlib import watch

    class Attend(torch.nn.Module):
        def forward(self, q, k):
            scores = q @ k.mT * scale
            return (cap * torch.tanh(scores / cap) if cap else scores).softmax(-1) @ k

    k = torch.eye(4).expand(1, 2, 4, 4)
    q = size * (k[:, :, [0, 0, 0, 0]] if sink else k + 0.5)
    model = torch.nn.ModuleDict({"attend": Attend()})
    with watch(model) as seen:
        model["attend"](q, k)
    return seen


# For each kind of finding, the arguments of `watched` that cause it.
CAUSES = {
    "not-finite": {"size": np.nan},
    "large-scores": {"size": 1e4},
    "at-cap": {"size": 100, "cap": 5},
    "unusual-scale": {"scale": 0.9},
    "sink": {"size": 10, "sink": True},
    "saturated": {"size": 30},
}


def watch_offers():
    seen = watched(**CAUSES["at-cap"])
    return {
        "attributes": [name for name in dir(seen) if not name.startswith("_")],
        "scalars": list(seen.scalars()),
        "setting": fields_of(seen.settings["attend"]),
        "finding": fields_of(seen.findings[0]),
        "levels": {
            kind: finding.level
            for kind, cause in CAUSES.items()
            for finding in watched(**cause).findings
            if finding.kind == kind
        },
    }


def offered(commit, notebooks):
    from attnlib import recordings
    from tests.support import article

    objects = dict(public_objects())
    columns, content = audit_outputs()
    targets = subprocess.check_output(["make", "--silent", "help"], text=True).splitlines()
    files = [*SITE.glob("*.html"), *SITE.glob("*.zip"), *SITE.glob("notebooks/*")]
    return {
        "commit": commit,
        "names": {name: described(found) for name, found in objects.items()},
        "fields": {name: f for name, found in objects.items() if (f := fields_of(found))},
        "results": {name: n for name, found in objects.items() if (n := length_of_result(found))},
        "recordings": {name: sorted(recordings.load(name)) for name in recordings._NAMES},
        "watch": watch_offers(),
        "commands": {command: flags_of(command, ".") for command in COMMANDS},
        "csv_columns": columns,
        "json_keys": json_keys(content),
        "make_targets": [line.split()[1] for line in targets],
        "figures_by_page": {
            page.stem: [
                figure["id"]
                for figure in article(SITE, page.stem).select("figure[id]")
                if (SITE / f"figures/{figure['id']}.png").exists()
            ]
            for page in sorted(SITE.glob("book/*.html"))
        },
        "addresses": sorted(path.relative_to(SITE).as_posix() for path in files),
        "pictures_by_notebook": {name: pictures_in(one) for name, one in notebooks.items()},
    }


def audit_outputs():
    """The CSV's columns and the JSON of an audit that has a finding."""
    from attnlib import diagnose
    from attnlib._audit.report import as_csv, as_json
    from tests.support import audit_of

    audit = audit_of(diagnose([[1e4 * np.eye(4)]], np.eye(4)))
    return next(csv.reader(as_csv(audit).splitlines())), json.loads(as_json("model", audit))


def json_keys(content):
    return [*content, *(f"{of}.{key}" for of in ("findings", "heads") for key in content[of][0])]


def write_without_outputs(notebooks, path):
    with zipfile.ZipFile(path, "w") as archive:
        for name, notebook in notebooks.items():
            cells = [
                cell | {"outputs": [], "execution_count": None} if "outputs" in cell else cell
                for cell in notebook["cells"]
            ]
            text = json.dumps(notebook | {"cells": cells}, indent=1, ensure_ascii=False)
            # A bare ZipInfo has a fixed date, so the same notebooks give the same bytes.
            archive.writestr(zipfile.ZipInfo(name), text, zipfile.ZIP_DEFLATED)


def main(commit):
    from booktools.exports.lab import refresh

    paths = sorted(SITE.glob("notebooks/*.ipynb"))
    notebooks = {path.name: json.loads(path.read_bytes()) for path in paths}
    text = json.dumps(offered(commit, notebooks), indent=1, ensure_ascii=False)
    (HERE / f"offered-{commit}.json").write_text(f"{text}\n", encoding="utf-8")
    write_without_outputs(notebooks, HERE / f"notebooks-{commit}.zip")
    with tempfile.TemporaryDirectory() as folder:
        refresh(Path("_build/notebooks"), Path(folder))
        (HERE / f"copied-{commit}.json").write_bytes(Path(folder, ".copied.json").read_bytes())


if __name__ == "__main__":
    sys.path.insert(0, ".")  # The release's own booktools.
    main(sys.argv[1])
