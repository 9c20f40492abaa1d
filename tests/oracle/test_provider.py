"""The provider `tensorflow`, in TensorFlow's environment with ours added to it."""

import json
import sys
import textwrap

from helpers import ROOT, sh
from oracle.client import tensorflow_environment, tensorflow_python

SCRIPT = """
import numpy as np, pytest, tensorflow as tf
import nnpkg
from builder import Model, flex_bytes


def flex_model(op, inputs, outputs, real_op=None, **attributes):
    model, definition = Model(), tf.compat.v1.NodeDef(op=real_op or op, device="/job:elsewhere")
    for key, value in attributes.items():
        definition.attr[key].CopyFrom(tf.compat.v1.AttrValue(**value))
    sources = [model.input(*each) for each in inputs]
    results = [model.tensor((), dtype) for dtype in outputs]
    model.custom("Flex" + op, sources, results, flex_bytes(op, definition.SerializeToString()))
    model.output(*results)
    return model


def session(model):
    return nnpkg.Session(model.save(), providers=["tensorflow"])


# An op that the library lacks, beside one that it has.
model = flex_model("IsotonicRegression", [[(-1,)]], ["float32", "int32"], T={"type": 1})
model.output(model.custom("FlexSinh", [model.graph.outputs[0]]))
with session(model) as opened:
    fitted, segments, sinh = opened.run([np.float32([3, 1, 2])])
    assert (fitted.tolist(), segments.tolist()) == ([3, 1.5, 1.5], [0, 1, 1])
    np.testing.assert_allclose(sinh, np.sinh(fitted), 1e-6)
    assert opened.run([np.float32([1, 2])])[0].tolist() == [1.5, 1.5]
    steps = opened._runner.loader.plans[0].steps
    assert [step.source.name for step in steps] == ["tensorflow", "library"]

# Strings, and TensorFlow's own error.
with session(flex_model("DecodeJSONExample", [[(), "string"]], ["string"])) as opened:
    (example,) = opened.run(['{"features": {"feature": {"a": {"int64List": {"value": [7]}}}}}'])
    assert tf.train.Example.FromString(example.item()).features.feature["a"].int64_list.value == [7]
    with pytest.raises(nnpkg.KernelError, match="FlexDecodeJSONExample.*provider 'tensorflow'"):
        opened.run(["no JSON"])

# Nothing leads to a file: not the op's name, and not another name inside its NodeDef.
with open("secret", "w") as file:
    file.write("secret")
with pytest.raises(nnpkg.UnresolvedOpError, match="only pure ops"):
    session(flex_model("MatchingFiles", [[(), "string"]], ["string"])).run(["secret"])
with pytest.raises(nnpkg.TrustError, match="reads or writes files"):
    session(flex_model("ReadFile", [[(), "string"]], ["string"])).run(["secret"])
disguised = flex_model("DecodeJSONExample", [[(), "string"]], ["string"], real_op="ReadFile")
with pytest.raises(nnpkg.KernelError, match="JSON"):
    session(disguised).run(["secret"])
with pytest.raises(nnpkg.KernelError, match="names a function"):
    model = flex_model("DecodeJSONExample", [[(), "string"]], ["string"], f={"func": {"name": "f"}})
    session(model).prepare()

# The listed ops have no state, take no handle and call no function.
import tensorflow_text
from tensorflow.python.framework import op_def_registry
from nnpkg.spec.tensorflow_ops import pure_ops

for op in map(op_def_registry.get, pure_ops()):
    assert not op.is_stateful and not any("func" in attr.type for attr in op.attr), op.name
    assert not any(each.is_ref or each.type in (20, 21) for each in op.input_arg), op.name
    names = [each.name for each in (*op.input_arg, *op.attr)]
    assert not [name for name in names if "file" in name or "path" in name.split("_")], op.name
"""


def test_it_runs_what_is_left_and_only_pure_ops():
    folders = [str(ROOT / "tests"), *(path for path in sys.path if path.endswith("-packages"))]
    head = f"""
        import site
        for folder in {json.dumps(folders)}:
            site.addsitedir(folder)
    """
    script = textwrap.dedent(head) + SCRIPT
    sh(tensorflow_python(), "-c", script, env=tensorflow_environment())
