"""Models with state and several signatures. Run with TensorFlow, it converts each into a folder.

Beside `NAME.tflite` it writes `NAME.pickle`: a list of calls, each with the signature, the input
and what the source model gives after the calls before it.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

ROWS, WORDS = tf.TensorSpec([None], tf.int32), tf.TensorSpec([None], tf.string)
PATH = tf.TensorSpec([], tf.string)


def signature(spec):
    return tf.function(input_signature=[spec])


def text(value):
    return np.char.encode(value).astype(object)


class Tables(tf.Module):
    calls = (("find", text(["a", "b"])), *[("count", text(["b", "c", "b"]))] * 2)
    calls += (("forget", text(["c"])), ("find", text(["a", "b", "c"])))

    def __init__(self):
        self.counts = tf.lookup.experimental.MutableHashTable(tf.string, tf.float32, 0)
        self.lengths = tf.lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "<", ">")
        weights = tf.lookup.KeyValueTensorInitializer(["a", "b"], [0.5, 2.0])
        self.weights = tf.lookup.StaticHashTable(weights, 1.0)

    @signature(WORDS)
    def count(self, x):
        for word in x:
            self.counts.insert(word, self.counts.lookup(word) + self.weights.lookup(word))
        self.lengths.insert(x, tf.cast(tf.strings.length(x), tf.int64))
        return self.counts.size()

    @signature(WORDS)
    def forget(self, x):
        self.counts.remove(x)
        return self.counts.size()

    @signature(WORDS)
    def find(self, x):
        return self.counts.lookup(x), self.weights.lookup(x), self.lengths.lookup(x)


class Embedding(tf.Module):
    calls = (("look", np.int32([0, 3])), ("train", np.int32([1, 3, 1])), ("save", text("saved")))
    calls += (("train", np.int32([2])), ("look", np.int32([2])), ("load", text("saved")))
    calls += (("train", np.int32([0, 1])),)

    def __init__(self):
        self.table = tf.Variable(np.arange(8, dtype=np.float32).reshape(4, 2))
        self.m, self.v = (tf.Variable(tf.zeros([4, 2])) for _ in range(2))
        self.steps = tf.Variable(0)

    @signature(ROWS)
    def look(self, x):
        return tf.gather(self.table, x), self.steps.read_value()

    @signature(ROWS)
    def train(self, x):
        for row in x:
            if row > 0:
                self.table.scatter_nd_add([[row]], [[1.0, -1.0]])
            self.steps.assign_add(1)
        rates = {"lr": 0.1, "beta1": 0.9, "beta2": 0.99, "epsilon": 1e-7}
        tf.raw_ops.ResourceApplyAdam(
            var=self.table.handle, m=self.m.handle, v=self.v.handle, grad=self.table * 0.5,
            beta1_power=0.9, beta2_power=0.99, **rates,
        )  # fmt: skip
        self.table[0, :].assign([1.0, 2.0])
        return self.table.read_value()

    @signature(PATH)
    def save(self, x):
        tf.train.Checkpoint(table=self.table).write(x)
        return self.steps.read_value()

    @signature(PATH)
    def load(self, x):
        names = ["table/.ATTRIBUTES/VARIABLE_VALUE"]
        (saved,) = tf.raw_ops.RestoreV2(
            prefix=x, tensor_names=names, shape_and_slices=[""], dtypes=[tf.float32]
        )
        return self.table.assign(saved)


class Noise(tf.Module):
    calls = (("draw", np.int32([2, 3])), ("pick", np.int32([5, 6, 7, 8]))) * 2

    def __init__(self):
        self.generator = tf.random.Generator.from_seed(1, "philox")

    @signature(ROWS)
    def draw(self, x):
        return self.generator.normal(x), self.generator.uniform(x, 0, 9, tf.int32)

    @signature(ROWS)
    def pick(self, x):
        return tf.random.shuffle(x, seed=3), tf.random.truncated_normal(tf.shape(x), seed=4)


class Rows(tf.Module):
    calls = (("ranges", np.int32([2, 0, 3])), ("lengths", text(["a bc", "", "def g h"])))

    @signature(ROWS)
    def ranges(self, x):
        spec = tf.RaggedTensorSpec([None], tf.int32, ragged_rank=0)
        return tf.map_fn(tf.range, x, fn_output_signature=spec).to_tensor(-1)

    @signature(WORDS)
    def lengths(self, x):
        spec = tf.RaggedTensorSpec([None], tf.int32, ragged_rank=0)
        return tf.map_fn(
            tf.strings.length, tf.strings.split(x), fn_output_signature=spec
        ).to_tensor()


def convert(module, folder):
    def flat(method):
        def outputs(x):
            return {f"y{at}": y for at, y in enumerate(tf.nest.flatten(method(x)))}

        return tf.function(outputs).get_concrete_function(*method.input_signature)

    signatures = {name: flat(getattr(module, name)) for name in dict(module.calls)}
    tf.saved_model.save(module, folder, signatures)
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    converter.allow_custom_ops = True  # For the ops that are not on the converter's list.
    converter.target_spec.supported_ops |= {tf.lite.OpsSet.SELECT_TF_OPS}
    converter._experimental_lower_tensor_list_ops = False
    calls = [
        (name, x, {key: y.numpy() for key, y in signatures[name](tf.constant(x)).items()})
        for name, x in module.calls
    ]
    return converter.convert(), calls


def main(folder, *names):
    for name in names:
        with tempfile.TemporaryDirectory() as saved:
            content, calls = convert(globals()[name](), saved)
        Path(folder, f"{name}.pickle").write_bytes(pickle.dumps(calls))
        Path(folder, f"{name}.tflite").write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
