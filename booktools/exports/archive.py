"""Put the notebooks on the site, singly and in one archive with attnlib's wheel."""

import contextlib
import shutil
import tempfile
import tomllib
import zipfile
from pathlib import Path

from flit_core.buildapi import build_wheel

from booktools.chapters.edition import Edition

NAME = "attention-notebooks.zip"
SOLUTIONS = "solutions"  # The one notebook that is no page.
_README = Path(__file__).with_name("archive-readme.txt")
# A saved notebook installs the wheel of its own release, so these addresses must last.
PAST_VERSIONS = ("0.2.0", "0.3.0")


def _version(root: Path) -> str:
    return tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]["version"]


def wheel_name(root: Path) -> str:
    return f"attnlib-{_version(root)}-py3-none-any.whl"


def _build_wheels(root: Path, folder: Path) -> None:
    """Today's library under each version, since pip refuses a wheel that belies its name."""
    project, today = (root / "pyproject.toml").read_text("utf-8"), _version(root)
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        shutil.copytree(root / "src", "src", ignore=shutil.ignore_patterns(".*", "*~"))
        for version in (*PAST_VERSIONS, today):
            renamed = project.replace(f'version = "{today}"', f'version = "{version}"')
            Path("pyproject.toml").write_text(renamed, "utf-8")
            build_wheel(str(folder))


def publish(edition: Edition) -> None:
    downloads, wheel = edition.site / "notebooks", wheel_name(edition.root)
    built, current = edition.site.parent / "notebooks", [p.name for p in edition.pages.values()]
    for path in [*built.glob("*.ipynb"), *downloads.glob("*.ipynb")]:
        if path.stem not in (*current, SOLUTIONS):  # Its chapter has been removed.
            path.unlink()
    shutil.copytree(built, downloads, dirs_exist_ok=True)
    _build_wheels(edition.root, downloads)
    paths = [*sorted(downloads.glob("*.ipynb")), downloads / wheel]
    files = {path.name: path.read_bytes() for path in paths}
    files["README.txt"] = _README.read_text().format(wheel=wheel).encode()
    with zipfile.ZipFile(edition.site / NAME, "w") as archive:
        for name, content in files.items():
            entry = zipfile.ZipInfo(f"{Path(NAME).stem}/{name}")  # It has a fixed date.
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
