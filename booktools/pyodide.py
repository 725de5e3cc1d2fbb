"""Download the Python that pages run, for a school to serve: python -m booktools.pyodide."""

import hashlib
import json
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from booktools.chapters.edition import PYODIDE_VERSION

# Pyodide's own NumPy is only on its CDN. This is the first that NumPy published for it.
NUMPY = "numpy==2.6.0rc1 --platform pyemscripten_2026_0_wasm32 --python-version 3.14"


def runtime(home: Path = Path(__file__).parent.parent / "_build") -> Path:
    """The folder of the runtime, which is downloaded once. It needs npm."""
    folder = home / f"pyodide-{PYODIDE_VERSION}"
    if not any(folder.glob("*")):
        home.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            run = partial(subprocess.run, cwd=scratch, check=True, capture_output=True)
            run(["npm", "pack", f"pyodide@{PYODIDE_VERSION}"])
            run(["tar", "xf", f"pyodide-{PYODIDE_VERSION}.tgz"])
            package = Path(scratch, "package")
            options = ["--no-deps", "--only-binary=:all:", "--dest", str(package)]
            run([sys.executable, "-m", "pip", "download", *options, *NUMPY.split()])
            (wheel,), listing = package.glob("numpy-*.whl"), package / "pyodide-lock.json"
            lock, digest = json.loads(listing.read_text()), hashlib.sha256(wheel.read_bytes())
            lock["packages"]["numpy"] |= {"file_name": wheel.name, "sha256": digest.hexdigest()}
            listing.write_text(json.dumps(lock))
            package.replace(folder)  # In one move, so that it is whole or absent.
    return folder


if __name__ == "__main__":
    print(runtime())
