"""What importing nnpkg costs. `make lint` checks which module imports which."""

import sys

from helpers import python, sh

SLOW = 'print({"tflite", "elftools", "h5py", "zipfile", "subprocess"} & set(sys.modules))'


def test_a_warm_run_imports_nothing_slow(package):
    code = f"nnpkg.Session('FillFrom', trust=True).prepare(); {SLOW}"
    python(code)
    by_numpy = sh(sys.executable, "-c", f"import sys, numpy; {SLOW}")  # numpy 1 imports one.
    assert python(code).stdout == by_numpy.stdout
