# Set up: install the book's library, attnlib, if it is missing or old
def _set_up(wheel, pointer):
    import contextlib
    import importlib.metadata
    import importlib.util
    import pathlib
    import subprocess
    import sys

    class SetupError(Exception):
        def _render_traceback_(self):
            return [str(self)]

    def numbers(version):
        return [int(part) for part in version.split(".") if part.isdigit()]

    def edition(wheel):
        return numbers(pathlib.Path(wheel).name.split("-")[1])

    def require_fresh_imports(attnlib_is_new):
        for name in sorted(sys.modules.keys() & {"attnlib", "matplotlib", "numpy"}):
            on_disk = importlib.metadata.version(name)
            running = getattr(sys.modules[name], "__version__", None if attnlib_is_new else on_disk)
            if running != on_disk:
                raise SetupError(
                    f"{name} was upgraded after it had been imported. Restart the kernel "
                    "(in Colab, the session), and run all cells again."
                )

    if sys.platform == "emscripten":  # A browser fetches these while its Python starts.
        needed = ["attnlib", "autograd", "matplotlib", "numpy"]
        if missing := [name for name in needed if not importlib.util.find_spec(name)]:
            raise SetupError(
                f"{' and '.join(missing)} could not be fetched. Check your network and "
                "reload this page, which keeps your edits."
            )
        return
    with contextlib.suppress(importlib.metadata.PackageNotFoundError):
        installed = importlib.metadata.version("attnlib")
        if numbers(installed) >= edition(wheel):
            return require_fresh_imports(attnlib_is_new=False)
    beside = max(pathlib.Path.cwd().glob("attnlib-*-any.whl"), key=edition, default=None)
    if beside and edition(beside) >= edition(wheel):
        source, options = str(beside), []
    elif pointer:  # A file that names the site's newest wheel.
        source, options = pointer, ["--requirement"]
    else:
        raise SetupError(
            f"This notebook needs the file {wheel}, or a later one, beside it. You can "
            "download it from the book's page 'The library' or take it from "
            "attention-notebooks.zip."
        )
    print(f"Installing {source}")
    command = [sys.executable, "-m", "pip", "install", "--quiet", *options, source]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        reason = (done.stderr.strip().splitlines() or ["pip failed"])[-1]
        raise SetupError(f"{source} could not be installed: {reason}")
    importlib.invalidate_caches()
    require_fresh_imports(attnlib_is_new=True)
