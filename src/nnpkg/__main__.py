"""The `nnpkg` program."""

import atexit
import gc


def main() -> None:
    # Collecting while numpy is imported, and again at exit, is a sixth of a short run.
    gc.disable()
    from .tools.cli import main as command_line

    gc.freeze()
    gc.enable()
    atexit.register(gc.freeze)
    command_line(prog_name="nnpkg")


if __name__ == "__main__":
    main()
