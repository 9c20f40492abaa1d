"""Where the cache is."""

import os
import pwd
from pathlib import Path

import pytest

from nnpkg.runtime.loading.cache import cached


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in ("NNPKG_CACHE_DIR", "XDG_CACHE_HOME", "HOME"):
        monkeypatch.delenv(name, raising=False)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["HOME"], "HOME/.cache/nnpkg"),
        (["HOME", "XDG_CACHE_HOME"], "XDG_CACHE_HOME/nnpkg"),
        (["HOME", "XDG_CACHE_HOME", "NNPKG_CACHE_DIR"], "NNPKG_CACHE_DIR"),
    ],
)
def test_the_most_particular_variable_counts(names, expected, monkeypatch):
    for name in names:
        monkeypatch.setenv(name, os.path.abspath(name))
    assert cached("key", lambda: b"first") == cached("key", lambda: b"second") == b"first"
    assert [entry.parent for entry in Path().rglob("*.so")] == [Path(expected)]


def test_a_user_without_a_home_can_run(monkeypatch):
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    assert cached("key", lambda: b"made") == b"made"
