"""`nnpkg new` on the models that converters really write."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import nnpkg

from builder import Model, chain
from helpers import STRICT, X, archive, cli, data, registry, run


def test_every_real_model_gets_kernels_or_a_reason():
    from nnpkg.tools.scaffold import scaffold

    written = 0
    for folder in ("converted", "reported", "models"):
        for path in sorted(data(folder).rglob("*.tflite")):
            try:
                kernels, _ = scaffold(str(path), f"{folder}-{path.stem}", "python")
            except nnpkg.PackageError as error:
                assert error.findings and all(finding.remedy for finding in error.findings)
                continue
            for kernel in map(Path, kernels):
                test = runpy.run_path(kernel.with_name(f"test_{kernel.name}"))
                with pytest.raises(nnpkg.KernelError, match="not implemented"):
                    test["test_kernel"]()
                written += 1
    assert written > 30


@pytest.mark.parametrize(
    ("name", "kind", "status"),
    [("converted/lstm_custom_tl.tflite", "variant", 1), ("reported/wiki40b*", "resource", 0)],
)
def test_tensors_that_no_kernel_can_take(name, kind, status):
    said = cli("new", data(name), "-o", "k", status=status).stderr
    assert f"a {kind} tensor, which no kernel can take" in said


@pytest.mark.parametrize(
    ("name", "op", "dynamic"),
    [
        ("ctc", "FlexCTCGreedyDecoder", True),
        ("decode_png", "FlexDecodePng", True),
        ("scatter", "FlexSegmentMean", True),
        ("textvec", "FlexStringSplitV2", True),
        ("textvec", "FlexStringLower", False),
        ("patches", "FlexExtractImagePatches", False),
    ],
)
def test_what_real_models_show_of_shapes(name, op, dynamic):
    for language, suffix, mark in (("python", "py", "dynamic=True"), ("c", "c", "set_dynamic")):
        cli("new", data(f"converted/{name}.tflite"), "-o", language, "--lang", language)
        assert (mark in Path(f"{language}/{op}_kernel.{suffix}").read_text()) == dynamic
    archive(f"c/{op}_kernel.c", *STRICT, "-std=c99", "-pedantic")


@pytest.mark.parametrize(
    ("language", "edits"),
    [
        ("python", {'raise NotImplementedError("not implemented")': "return x[x > 0]"}),
        (
            "c",
            {
                "dims0[] = {0}": "dims0[] = {2}",
                'return nnpkg_fail(node, "not implemented");': "y[0] = x[0], y[1] = x[2];\n"
                "  return NNPKG_OK;",
            },
        ),
    ],
)
def test_a_finished_kernel_with_a_data_dependent_shape(language, edits):
    model = Model()
    model.output(model.custom("Positive", [model.input()], [model.tensor((-1,))]))
    kernel = Path(cli("new", model.save(), "-o", "k", "--lang", language).stdout.strip())
    for old, new in edits.items():
        kernel.write_text(kernel.read_text().replace(old, new))
    np.testing.assert_array_equal(run(model, [X], registry(kernel))[0], [1, 3])


def test_a_free_batch_is_not_data_dependent():
    kernel = cli("new", chain("Op", shape=(-1, 4)).save(), "-o", "k").stdout.strip()
    assert "dynamic=True" not in Path(kernel).read_text()
