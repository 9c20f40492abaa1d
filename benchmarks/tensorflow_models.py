"""Converts the models that benchmarks/converted.py times, into a folder. Run it with TensorFlow."""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf

rng = np.random.default_rng(0)
layers = keras.layers


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def boxes(*shape):
    corners = rng.uniform(0, 0.8, (*shape, 2))
    return np.concatenate([corners, corners + rng.uniform(0.05, 0.2, corners.shape)], -1, dtype="f")


def free_batch(x):
    return tf.TensorSpec((None, *x.shape[1:]), x.dtype)


def lstm():
    model = keras.Sequential([keras.Input((None, 32)), layers.LSTM(64, return_sequences=True)])
    return model, model, [tf.TensorSpec((None, None, 32))], [floats(1, 100, 32)]


def bidirectional_gru():
    layer = layers.Bidirectional(layers.GRU(64, return_sequences=True))
    model = keras.Sequential([keras.Input((None, 32)), layer])
    return model, model, [tf.TensorSpec((None, None, 32))], [floats(1, 100, 32)]


def combined_nms():
    def function(corners, scores):
        return tuple(tf.image.combined_non_max_suppression(corners, scores, 100, 100, 0.5, 0.05))

    inputs = [boxes(1, 2000, 1), rng.random((1, 2000, 20), np.float32) ** 4]
    return None, function, list(map(free_batch, inputs)), inputs


def erf_mlp():
    def gelu(x):
        # The converter turns the commonest spelling into its builtin GELU, but not this one.
        return x * (0.5 + 0.5 * tf.math.erf(x / 2**0.5))

    hidden = [layers.Dense(512, gelu), layers.Dense(512, gelu), layers.Dense(10)]
    model, x = keras.Sequential([keras.Input((128,)), *hidden]), floats(32, 128)
    return model, model, [free_batch(x)], [x]


def crop_and_resize():
    def function(image, corners):
        first = tf.zeros(tf.shape(corners)[:1], tf.int32)
        return tf.image.crop_and_resize(image, corners, first, (14, 14))

    inputs = [floats(1, 64, 64, 64), boxes(100)]
    return None, function, list(map(free_batch, inputs)), inputs


def pooling_3d():
    def function(x):
        return tf.nn.avg_pool3d(tf.nn.max_pool3d(x, 2, 2, "VALID"), 3, 1, "SAME")

    x = floats(1, 32, 32, 32, 16)
    return None, function, [free_batch(x)], [x]


def stft_and_inverse():
    def function(x):
        spectrum = tf.signal.stft(x, 512, 128)
        size, angle = tf.abs(spectrum), tf.math.angle(spectrum)
        spectrum = tf.complex(size * tf.cos(angle), size * tf.sin(angle))
        return tf.signal.inverse_stft(spectrum, 512, 128)

    return None, function, [tf.TensorSpec((1, 16000))], [floats(1, 16000)]


def text_vectorization():
    words = [f"Word{number}" + ", .!"[number % 4] for number in range(2000)]
    lines = [" ".join(rng.choice(words, 20)) for _ in range(32)]
    layer = layers.TextVectorization(output_sequence_length=32)
    layer.adapt(lines)
    x = np.array([[line.encode()] for line in lines], object)
    layer(x)
    return layer, layer, [tf.TensorSpec((None, 1), tf.string)], [x]


def convert(owner, function, specs):
    archive = keras.export.ExportArchive()
    if owner:
        archive.track(owner)
    archive.add_endpoint("serve", lambda *inputs: function(*inputs), specs)
    with tempfile.TemporaryDirectory() as folder:
        archive.write_out(folder, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        kinds = tf.lite.OpsSet
        converter.target_spec.supported_ops = [kinds.TFLITE_BUILTINS, kinds.SELECT_TF_OPS]
        converter._experimental_lower_tensor_list_ops = False  # noqa: SLF001
        return converter.convert()


def main(folder, name):
    keras.utils.set_random_seed(0)
    owner, function, specs, inputs = globals()[name]()
    content = convert(owner, function, specs)
    # The converter lists the inputs in an order of its own, and numbers their names.
    details = tf.lite.Interpreter(model_content=content).get_input_details()
    order = [sorted(each["name"] for each in details).index(each["name"]) for each in details]
    stored = [x.astype(bytes) if x.dtype == object else x for x in inputs]
    np.savez(Path(folder, name), *(stored[at] for at in order))
    Path(folder, f"{name}.tflite").write_bytes(content)


if __name__ == "__main__":
    for each in sys.argv[2:]:
        main(sys.argv[1], each)
