"""Run with TensorFlow, it converts the models of `user_models.py` into a folder.

Beside `NAME.tflite` it writes `NAME.pickle`: a list of inputs by name, each with the outputs that
the source model gives.
"""

import pickle
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
import user_models


def spec(name, examples):
    if len(set(map(np.ndim, examples))) > 1:
        return tf.TensorSpec(None, tf.as_dtype(examples[0].dtype), name)
    sizes = [
        column[0] if len(set(column)) == 1 else None for column in zip(*map(np.shape, examples))
    ]
    return tf.TensorSpec(sizes, tf.as_dtype(examples[0].dtype), name)


def convert(source, folder):
    names = [f"x{at}" for at in range(len(source.examples[0]))]
    specs = list(map(spec, names, zip(*source.examples)))

    def flat(*inputs):
        return {f"y{at}": y for at, y in enumerate(tf.nest.flatten(source.function(*inputs)))}

    archive = keras.export.ExportArchive()
    for owner in filter(None, tf.nest.flatten(source.owner)):
        archive.track(owner)
    function = archive.add_endpoint("serve", flat, specs)
    archive.write_out(folder, verbose=False)
    converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
    converter.allow_custom_ops = True  # For the ops that are not on the converter's list.
    if not source.plain_names:
        converter.target_spec.supported_ops |= {tf.lite.OpsSet.SELECT_TF_OPS}
    converter._experimental_lower_tensor_list_ops = False
    converter.legalize_custom_tensor_list_ops = source.plain_names
    runs = [
        (dict(zip(names, inputs)), {key: y.numpy() for key, y in function(*inputs).items()})
        for inputs in source.examples
    ]
    return converter.convert(), runs


def main(folder, *names):
    for name in names or user_models.MODELS:
        user_models.rng = np.random.default_rng(0)
        keras.utils.set_random_seed(0)
        with tempfile.TemporaryDirectory() as saved:
            content, runs = convert(user_models.MODELS[name](), saved)
        Path(folder, f"{name}.pickle").write_bytes(pickle.dumps(runs))
        Path(folder, f"{name}.tflite").write_bytes(content)


if __name__ == "__main__":
    main(*sys.argv[1:])
