"""Find the Chromium that prints the PDF and runs the browser tests."""

import os
import shutil
import sys

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
FLAGS += ["--disable-gpu", "--disable-software-rasterizer"]  # Imitating a GPU is slower than none.


def find() -> str:
    if setting := os.environ.get("CHROMIUM"):
        return shutil.which(setting) or sys.exit(f"CHROMIUM={setting} is not a program.")
    return next(filter(None, map(shutil.which, _NAMES)), None) or sys.exit(
        "No Chromium on PATH. Install it, or set CHROMIUM to the path of Chromium or Chrome."
    )
