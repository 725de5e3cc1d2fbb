"""The most memory that a process holds, on any system."""

import contextlib
import threading
from collections.abc import Callable, Iterator

import psutil


@contextlib.contextmanager
def watched(pid: int) -> Iterator[Callable[[], float]]:
    """Gives the peak so far in MiB. It is read every 20 ms, far less than filling a GiB takes."""
    process, done = psutil.Process(pid), threading.Event()
    readings = [process.memory_info().rss]

    def read() -> None:
        while not done.wait(0.02):
            readings.append(process.memory_info().rss)

    (reader := threading.Thread(target=read)).start()
    try:
        yield lambda: max(readings) / 2**20
    finally:
        done.set()
        reader.join()
