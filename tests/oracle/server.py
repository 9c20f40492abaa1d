"""Runs programs of raw ops in TensorFlow: pickles in, pickles out. It knows nothing of nnpkg."""

import importlib
import os
import pickle
import sys

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import op_def_library, op_def_registry

RUNS = 2  # The second shows what a node keeps from the first.


def converter_map(operation):
    """The attributes as the converter writes them without the prefix, if that loses none."""
    found = {}
    for attr in operation.op_def.attr:
        value = operation.get_attr(attr.name)
        if "shape" in attr.type or "tensor" in attr.type or attr.type == "list(type)":
            return None
        if attr.type == "type":
            found[attr.name] = {"type": value.name}
        elif value != []:
            found[attr.name] = value
        elif attr.default_value.list.ByteSize() or not attr.HasField("default_value"):
            return None
    return found


def describe(operation, sources):
    full = type(operation.node_def)(op=operation.type, attr=operation.node_def.attr)
    stripped = type(full)(op=full.op, attr=full.attr)
    for attr in operation.op_def.attr:
        if attr.HasField("default_value") and full.attr[attr.name] == attr.default_value:
            del stripped.attr[attr.name]
    return {
        "op": operation.type,
        "node_def": full.SerializeToString(deterministic=True),
        "stripped": stripped.SerializeToString(deterministic=True),
        "map": converter_map(operation),
        "inputs": [sources[tensor.name] for tensor in operation.inputs],
        "dtypes": [tensor.dtype.name for tensor in operation.outputs],
    }


def optional_attributes(definition):
    """Those that have a default, and do not follow from the inputs."""
    inputs = definition.input_arg
    inferred = {name for i in inputs for name in (i.type_attr, i.number_attr, i.type_list_attr)}
    return {attr.name for attr in definition.attr if attr.HasField("default_value")} - inferred


def build(steps):
    """Inputs have no known shape, so that it is the kernel that judges them."""
    operations, feeds, sources = [], {}, {}

    def tensor(value):
        if isinstance(value, list):
            return list(map(tensor, value))
        if isinstance(value, dict):
            ((step, position),) = value.items()
            made = operations[step].outputs[position]
            sources[made.name] = step, position
            return made
        if not isinstance(value, np.ndarray | np.generic):
            raise TypeError(f"give an input as a numpy array or scalar, not as {value!r}")
        made = tf.compat.v1.placeholder(tf.as_dtype(value.dtype))
        feeds[made] = sources[made.name] = np.asarray(value)
        return made

    for op, arguments in steps:
        definition = op_def_registry.get(op)
        inputs = {each.name for each in definition.input_arg}
        given = dict.fromkeys(optional_attributes(definition))
        given |= {key: tensor(item) if key in inputs else item for key, item in arguments.items()}
        with tf.control_dependencies(operations[-1:]):
            operations.append(op_def_library._apply_op_helper(op, **given)[2])
    return operations, feeds, sources


def compiled(operation):
    raw = getattr(tf.raw_ops, operation.type)
    names = [each.name for each in operation.op_def.input_arg]
    function = tf.function(lambda *inputs: raw(**dict(zip(names, inputs))), jit_compile=True)
    return [function(*operation.inputs)]


def ctc_loss_with_blank_first(operation):
    """`tf.nn.ctc_loss` is what chooses this op on a GPU, for a blank of 0."""
    logits, indices, labels, lengths = operation.inputs
    logits = tf.ensure_shape(logits, [None] * 3)
    sparse = tf.SparseTensor(indices, labels, tf.reduce_max(indices, 0) + 1)
    loss = tf.nn.ctc_loss(sparse, logits, None, lengths, blank_index=0)
    return [loss, *tf.gradients(loss, logits)]


# What answers for the ops that have no working CPU kernel.
STAND_INS = {f"Segment{name}V2": compiled for name in ("Sum", "Prod", "Min", "Max")}
STAND_INS["CTCLossV2"] = ctc_loss_with_blank_first
STAND_INS["TopK"] = lambda operation: list(
    tf.math.top_k(*operation.inputs, operation.get_attr("k"))
)


def allow_retired_ops(steps):
    """TensorFlow keeps their kernels, for graphs from before the version that retired each."""
    if versions := {op_def_registry.get(op).deprecation.version for op, _ in steps} - {0}:
        tf.import_graph_def(tf.compat.v1.GraphDef(versions={"producer": min(versions) - 1}))


def run(steps):
    config = tf.compat.v1.ConfigProto(
        intra_op_parallelism_threads=1, inter_op_parallelism_threads=1
    )
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    config.graph_options.place_pruned_graph = steps[-1][0] in STAND_INS
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        allow_retired_ops(steps)
        operations, feeds, sources = build(steps)
        answer = {"nodes": [describe(each, sources) for each in operations], "error": None}
        fetches = operations[-1].outputs, operations[-1]
        if stand_in := STAND_INS.get(operations[-1].type):
            fetches = (stand_in(operations[-1]),)
        try:
            answer["runs"] = [session.run(fetches, feeds)[0] for _ in range(RUNS)]
        except tf.errors.OpError as error:
            if "No OpKernel was registered" in error.message or "No registered" in error.message:
                raise
            answer["error"] = error.message.rpartition("\nNode: ")[2][:400]
        return answer


def main():
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Some ops print.
    importlib.import_module("tensorflow_text")
    while sys.stdin.buffer.peek():
        try:
            answer = run(pickle.load(sys.stdin.buffer))
        except Exception as error:
            answer = {"invalid": f"{type(error).__name__}: {error}"[:600]}
        pickle.dump(answer, replies)
        replies.flush()


if __name__ == "__main__":
    main()
