"""run, test and bench."""

from __future__ import annotations

import dataclasses
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import click

from ...runtime.session.arguments import checked_inputs
from ...runtime.session.options import Options
from ...runtime.session.package_runner import PackageRunner
from ...spec.errors import InputError, printable
from ...spec.tensor import Array, Shape, TensorSpec, holds_object
from .. import arrays
from ..array_files.inputs import ReadOptions, read_inputs
from ..op_argument import OpArgument
from .shared import (
    build_type_option,
    json_option,
    load_ops,
    print_json,
    provider_option,
    shape_option,
    tell,
    tell_warnings,
    together,
)


def _span(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise click.BadParameter("write it as LOW,HIGH, such as -1,1") from None
    if not (math.isfinite(low) and math.isfinite(high)):
        raise click.BadParameter("both must be finite")
    return low, high


_options = together(
    click.option(
        "-i",
        "--input",
        "-l",
        "--load",
        "files",
        multiple=True,
        metavar="[NAME=]FILE",
        help="An input: .npy, .npz, .h5, an image, numbers in .csv, .tsv, .txt or .json, "
        "lines of text, or raw values. Repeatable. Default: random values.",
    ),
    click.option(
        "--image-range",
        type=_span,
        metavar="LOW,HIGH",
        help="What black and white become. Default: 0,1, or an 8-bit input's whole range.",
    ),
    click.option(
        "--image-alpha",
        is_flag=True,
        help="Fill a fourth channel with the image's alpha. Default: zeros.",
    ),
    click.option(
        "--whole-file",
        is_flag=True,
        help="Give a string input the file's bytes as one string. Default: a string for each line.",
    ),
    shape_option,
    click.option("--any-shape", is_flag=True, help="Let an input's fixed sizes change too."),
    click.option("--seed", type=click.IntRange(0), default=0, help="The seed of random inputs."),
    click.option(
        "--op",
        "ops",
        multiple=True,
        metavar="[NAME=]FILE[:SYMBOL]",
        help="Your own kernel: .py, .c, .cc, .a or .so. Repeatable.",
    ),
    click.option(
        "--trust", is_flag=True, help="Allow the package's own code, and access to files."
    ),
    click.option(
        "--trust-digest",
        metavar="sha256:...",
        help="As --trust, but only for this digest, which `inspect` prints.",
    ),
    click.option(
        "--threads",
        type=click.IntRange(1, 1024),
        metavar="N",
        help="The engine's threads. Default: the package's NUM_THREADS, or 1.",
    ),
    provider_option,
    click.option("--fallback", is_flag=True, help="Go on without a provider that fails."),
    click.option("--model", metavar="NAME", help="Run this one of a package's models."),
    build_type_option,
)


def _session(path: str, given: dict[str, Any]) -> PackageRunner:
    same = {
        key: given[key]
        for key in ("threads", "providers", "fallback", "model", "build_type", "any_shape")
    }
    trust = given["trust_digest"] if given["trust_digest"] is not None else given["trust"]
    ops = load_ops(given["ops"], given["build_type"])
    session = PackageRunner(path, Options(ops, trust, **same))
    tell_warnings(session.package)
    return session


def _with_shapes(specs: Sequence[TensorSpec], shapes: Mapping[int, Shape]) -> list[TensorSpec]:
    return [
        dataclasses.replace(spec, shape=shapes[at], shape_signature=shapes[at])
        if at in shapes
        else spec
        for at, spec in enumerate(specs)
    ]


def _file_inputs(session: PackageRunner, given: dict[str, Any], key: str | None) -> list[Array]:
    specs, shapes = session.interface(key).inputs, session.shapes_by_position(given["shapes"], key)
    options = ReadOptions(tell, given["image_range"], given["image_alpha"], given["whole_file"])
    inputs = read_inputs(given["files"], _with_shapes(specs, shapes), options)
    for at, shape in shapes.items():
        if inputs[at].shape != shape:
            sizes = f"{list(inputs[at].shape)}, and --shape says {list(shape)}"
            raise InputError(f"The file for '{specs[at].name}' has the shape {sizes}.")
    return inputs


def _random_inputs(session: PackageRunner, given: dict[str, Any], key: str | None) -> list[Array]:
    specs, shapes = session.interface(key).inputs, session.shapes_by_position(given["shapes"], key)
    if specs:
        tell(f"No inputs were given, so they are random (seed {given['seed']}).")
    if any(-1 in spec.shape_signature for at, spec in enumerate(specs) if at not in shapes):
        found = session.prepare(given["shapes"], key, others=False)
        if found is None:
            raise InputError(
                "The model has free dimensions, and takes none of the sizes that were tried. "
                f"Give a shape, as in --shape {specs[0].name}=1,8,8,3, or an input with -i."
            )
        tell(f"Their shapes are {', '.join(str(list(shape)) for shape in found)} (see --shape).")
        shapes = dict(enumerate(found))
    return arrays.random_inputs(_with_shapes(specs, shapes), given["seed"])


def _inputs(session: PackageRunner, given: dict[str, Any], key: str | None = None) -> list[Array]:
    arrays.require_arrays(session.interface(key).inputs)
    return (_file_inputs if given["files"] else _random_inputs)(session, given, key)


def _own_files(path: str, session: PackageRunner, given: dict[str, Any]) -> list[str]:
    """The package, its models and the kernels, which no output may replace."""
    models = (os.path.join(path, name) for name in session.package.manifest.models)
    return [path, *models, *(OpArgument.parse(op).path for op in given["ops"])]


@click.command()
@click.argument("path", required=False, metavar="PKG")
@click.option(
    "-o",
    "--output",
    metavar="OUT.npz",
    help="Save the outputs: .npz, .h5, or one as .npy, .csv, .tsv or .txt.",
)
@click.option("--signature", metavar="KEY", help="Run this signature of the model.")
@_options
@click.option("--nnpackage", metavar="PKG", help="PKG, as onert_run takes it.")
@click.option("-d", "--dump", metavar="OUT.h5", help="Save the outputs as onert_run does.")
@click.option("-r", "--num_runs", type=click.IntRange(1), help="Run so many times, and time it.")
@click.option("-w", "--warmup_runs", type=click.IntRange(0), default=0, help="Runs before those.")
def run(path: str | None, signature: str | None, **given: Any) -> None:
    """Run a package or a bare model, and summarise its outputs."""
    if bool(path) == bool(given["nnpackage"]):
        raise click.UsageError("Give one PKG.")
    path = path or given["nnpackage"]
    with _session(path, given) as session:
        session.load(signature)
        interface = session.interface(signature)
        files = []
        if given["output"] or given["dump"]:
            from ..array_files.outputs import OutputFile

            arrays.require_arrays(interface.outputs)
            own = _own_files(path, session, given)
            for name, suffix in ((given["output"], None), (given["dump"], ".h5")):
                if name:
                    files.append(OutputFile(name, interface.outputs, own, tell, suffix))
        inputs = _inputs(session, given, signature)
        for _ in range(given["warmup_runs"]):
            session.run(inputs, signature)
        results: list[Array] = []

        def once() -> None:
            results[:] = session.run(inputs, signature)

        if count := given["num_runs"]:
            from ..bench import time_runs

            spans = time_runs(once, count)
            times = (spans[:, 1] - spans[:, 0]) / 1e6
            tell(
                f"{count} runs: mean {times.mean():.4g} ms, "
                f"min {times.min():.4g}, max {times.max():.4g}"
            )
        else:
            once()
    for file in files:
        file.write(results)
    for spec, array in zip(interface.outputs, results):
        shown = spec if holds_object(spec.dtype) else arrays.summary(array)
        click.echo(printable(f"{spec.name}: {shown}"))


@click.command()
@click.argument("path", metavar="PKG")
@click.option("--record", is_flag=True, help="Write the test case from this run.")
@click.option("--force", is_flag=True, help="With --record, replace the one that is there.")
@click.option(
    "--atol",
    type=click.FloatRange(0),
    default=1e-3,
    show_default=True,
    help="The absolute tolerance.",
)
@click.option(
    "--rtol",
    type=click.FloatRange(0),
    default=0.0,
    show_default=True,
    help="The tolerance relative to the expected value, added to that.",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, 1e6, min_open=True),
    default=60.0,
    show_default=True,
    metavar="SECONDS",
    help="When to call a kernel hung.",
)
@_options
def test(path: str, record: bool, atol: float, rtol: float, timeout: float, **given: Any) -> None:
    """Check a package against the test case that it carries.

    That is metadata/tc/input.h5 and expected.h5. The run is in a child process.
    """
    from .. import testcase
    from ..compare import compare

    if given["files"] and not record:
        raise click.UsageError("-i goes with --record: a test takes the package's own inputs.")
    with _session(path, given) as session:
        arrays.require_arrays([*session.interface().inputs, *session.interface().outputs])
        if record:
            testcase.check_recordable(session, given["force"])
        if record and (given["files"] or not testcase.has_file(session, testcase.INPUT)):
            inputs = checked_inputs(
                _inputs(session, given), session.interface().inputs, given["any_shape"]
            )
            session.loader.forget()  # The child loads the kernels for itself.
        else:
            inputs = testcase.read_case(session, testcase.INPUT, session.interface().inputs)
        expected = (
            []
            if record
            else testcase.read_case(session, testcase.EXPECTED, session.interface().outputs)
        )
        results = testcase.run_isolated(session, inputs, timeout)
        if record:
            testcase.record(session, inputs, results)
            click.echo(printable(f"{path}: recorded {testcase.INPUT} and {testcase.EXPECTED}"))
            return
    verdicts = [compare(got, wanted, atol, rtol) for got, wanted in zip(results, expected)]
    for spec, (agree, detail) in zip(session.interface().outputs, verdicts):
        click.echo(printable(f"{'ok' if agree else 'FAILED'}  {spec.name}: {detail}"))
    raise SystemExit(0 if all(agree for agree, _ in verdicts) else 1)


@click.command()
@click.argument("path", metavar="PKG")
@click.option("--runs", type=click.IntRange(1), help="Timed runs. Default: what fits in 2 s.")
@click.option(
    "--warmup",
    type=click.IntRange(0),
    default=3,
    show_default=True,
    help="Runs between the first and the timed ones.",
)
@click.option("--profile", is_flag=True, help="Also time each custom node and provider group.")
@click.option("--trace", metavar="OUT.json", help="Write the profile as a Chrome trace.")
@json_option
@_options
def bench(path: str, runs: int | None, warmup: int, trace: str | None, **given: Any) -> None:
    """Measure load time, latency and peak memory."""
    import json

    from ..bench import bench, render
    from ..output import check_writable, write_file

    if trace:
        check_writable(trace, [path, *(OpArgument.parse(op).path for op in given["ops"])])
    figures, events = bench(
        lambda: _session(path, given),
        lambda session: _inputs(session, given),
        given["shapes"],
        runs,
        warmup,
        given["profile"] or bool(trace),
    )
    if trace:
        write_file(trace, json.dumps(events).encode())
    print_json({"format": 1, **figures}) if given["as_json"] else click.echo(render(figures))


COMMANDS = (run, test, bench)
