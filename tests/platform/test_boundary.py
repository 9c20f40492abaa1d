"""What differs between operating systems is used only in nnpkg.platform."""

import re
from pathlib import Path

import pytest

import nnpkg

SOURCE = Path(nnpkg.__file__).parent
PLATFORM = SOURCE / "platform"
MODULES = "fcntl|signal|resource|pwd|grp|termios|select|platform|multiprocessing"
OS_NAMES = (
    r"uname|confstr|sysconf|gete?[ug]id|fork|register_at_fork|exec[lv]\w*|kill\w*|wait\w*|_exit"
    r"|p(read|write)|memfd_create|sched_\w+|name|O_\w+|RTLD_\w+"
)
SYSTEM_SPECIFIC = re.compile(
    rf"^\s*(import ({MODULES})\b|from ({MODULES}) import|from os import)|\bos\.({OS_NAMES})\b"
    r"""|sys\.platform|dir_fd|st_[ug]id|["']/(proc|dev|sys)/|CDLL|LD_LIBRARY_PATH|XDG_""",
    re.MULTILINE,
)


def test_nothing_else_calls_the_system():
    found = {
        f"{path.relative_to(SOURCE)}: {match[0].strip()}"
        for path in SOURCE.rglob("*.py")
        if PLATFORM not in path.parents
        for match in SYSTEM_SPECIFIC.finditer(path.read_text())
    }
    assert not found


@pytest.mark.parametrize("name", ["files", "isolation", "libraries", "private_folder", "system"])
def test_the_check_sees_such_calls_where_they_are(name):
    assert SYSTEM_SPECIFIC.search((PLATFORM / f"{name}.py").read_text())
