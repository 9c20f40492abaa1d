"""The `nnpkg` program."""

import atexit
import gc
import sys

from .platform.processes import restart_in_utf8_mode


def main() -> None:
    if sys.getfilesystemencoding() == "ascii":
        # Names in models and packages are UTF-8, and so must be the arguments that refer to them.
        restart_in_utf8_mode()
    # Collecting while numpy is imported, and again at exit, is a sixth of a short run.
    gc.disable()
    from .spec.errors import Error

    try:
        from .tools.cli import main as command_line
    except Error as error:  # The compiled part is missing or stale.
        sys.exit(f"error: {error}")

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    command_line(prog_name="nnpkg")


if __name__ == "__main__":
    main()
