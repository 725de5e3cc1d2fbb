import os
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def site():
    """The built site. BUILT=_build/preview tests a preview instead."""
    folder = (Path(__file__).parent.parent / os.environ.get("BUILT", "_build")) / "html"
    assert (folder / "index.html").exists(), "these tests read the built book: run `make book`"
    return folder


@pytest.fixture(scope="session")
def kernel(tmp_path_factory):
    """A real one, on this Python, which tests share because it is slow to start."""
    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    folder = tmp_path_factory.mktemp("kernel")
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
    manager.start_kernel(cwd=folder, env=os.environ | {"IPYTHONDIR": str(folder)})
    client = manager.blocking_client()
    client.start_channels()
    client.wait_for_ready(120)
    yield client
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def pytest_itemcollected(item):
    for fixture in {"site", "kernel"} & set(getattr(item, "fixturenames", ())):
        item.add_marker(fixture)


def pytest_collection_modifyitems(items):
    """A slow file that started last would leave the other core idle."""
    items.sort(key=lambda item: not item.get_closest_marker("slow"))
