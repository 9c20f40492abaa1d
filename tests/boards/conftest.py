import os

import pytest

from . import emulation


@pytest.fixture(scope="session")
def _cache(tmp_path_factory):
    return os.environ.get("NNPKG_CACHE_DIR") or str(tmp_path_factory.mktemp("cache") / "nnpkg")


@pytest.fixture(autouse=True)
def _one_cache(_cache, _scratch, monkeypatch):
    """A cross build takes minutes, so these tests share theirs."""
    monkeypatch.setenv("NNPKG_CACHE_DIR", _cache)


@pytest.fixture(scope="session")
def aarch64(tmp_path_factory):
    return emulation.aarch64(tmp_path_factory.mktemp("aarch64"))


@pytest.fixture(scope="session")
def armv7l(tmp_path_factory):
    return emulation.armv7l(tmp_path_factory.mktemp("armv7l"))


@pytest.fixture(params=["aarch64", "armv7l"])
def board(request):
    return request.getfixturevalue(request.param)
