# Set up: install the book's library, attnlib, if it is missing or old
def _set_up(wheel, folder_url):
    import contextlib
    import importlib.metadata
    import pathlib
    import subprocess
    import sys

    class SetupError(Exception):
        def _render_traceback_(self):
            return [str(self)]

    def numbers(version):
        return [int(part) for part in version.split(".") if part.isdigit()]

    def require_fresh_imports(attnlib_is_new):
        for name in sorted(sys.modules.keys() & {"attnlib", "matplotlib", "numpy"}):
            on_disk = importlib.metadata.version(name)
            running = getattr(sys.modules[name], "__version__", None if attnlib_is_new else on_disk)
            if running != on_disk:
                raise SetupError(
                    f"{name} was upgraded after it had been imported. Restart the kernel "
                    "(in Colab, the session), and run all cells again."
                )

    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        installed = importlib.metadata.version("attnlib")
        if numbers(installed) >= numbers(wheel.split("-")[1]):
            return require_fresh_imports(attnlib_is_new=False)
    if pathlib.Path(wheel).is_file():
        source = str(pathlib.Path(wheel).resolve())
    elif folder_url:
        source = f"{folder_url}/{wheel}"
    else:
        raise SetupError(
            f"This notebook needs the file {wheel} beside it, which you can "
            "download from the book's page 'The library' or take from "
            "attention-notebooks.zip."
        )
    print(f"Installing {source}")
    command = [sys.executable, "-m", "pip", "install", "--quiet", source]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
        raise SetupError(f"{source} could not be installed: {reason}")
    importlib.invalidate_caches()
    require_fresh_imports(attnlib_is_new=True)
