"""What importing nnpkg costs. `make lint` checks which module imports which."""

from helpers import python


def test_a_warm_run_imports_nothing_slow(package):
    code = """
        nnpkg.Session("FillFrom", trust=True).prepare()
        print({"tflite", "elftools", "h5py", "zipfile", "subprocess"} & set(sys.modules))"""
    python(code)
    assert python(code).stdout == "set()\n"
