"""Models as users write them, for `conversion.py`. Each is a function that returns a `Source`."""

from typing import NamedTuple

import keras
import numpy as np
import tensorflow as tf

layers = keras.layers
rng = np.random.default_rng(0)
MODELS = {}


class Source(NamedTuple):
    function: object
    examples: list  # Lists of inputs. A dimension or rank that differs among them is free.
    owner: object = None  # What holds its variables.
    plain_names: bool = False


def model(function):
    MODELS[function.__name__] = function
    return function


def floats(*shape):
    return rng.standard_normal(shape).astype(np.float32)


def unit(*shape):
    return rng.random(shape, np.float32)


def integers(high, *shape, dtype=np.int32):
    return rng.integers(0, high, shape).astype(dtype)


def text(*lines):
    return np.array([line.encode() for line in lines], object)


def stack(examples, *parts, **options):
    """Keras layers in a row."""
    made = keras.Sequential(parts)
    made(tf.constant(examples[0]))
    return Source(made, [[x] for x in examples], made, **options)


def sequences(width=4):
    return [floats(2, 5, width), floats(3, 7, width)]


def images(channels=3):
    return [unit(1, 12, 10, channels), unit(2, 9, 14, channels)]


def boxes(*shape):
    corners = unit(*shape, 2) * 0.6
    return np.concatenate([corners, corners + 0.1 + unit(*shape, 2) * 0.3], -1)


SENTENCES = [text("The cat sat.", "A dog, and THE cat!"), text("gr\u00fcn 42", "", "cat cat dog")]


@model
def stacked_rnns():
    first = layers.SimpleRNN(6, return_sequences=True, go_backwards=True)
    return stack(sequences(), first, layers.GRU(5, reset_after=False), layers.Dense(2, "softsign"))


@model
def encoder_decoder():
    source, target = keras.Input((None, 4)), keras.Input((None, 3))
    memory, *state = layers.LSTM(6, return_sequences=True, return_state=True)(source)
    decoded = layers.LSTM(6, return_sequences=True)(target, initial_state=state)
    made = keras.Model([source, target], layers.AdditiveAttention()([decoded, memory]))
    return Source(lambda *x: made(list(x)), list(zip(sequences(), sequences(3))), made)


@model
def masked_gru_with_plain_names():
    examples = [integers(4, 2, 5), integers(4, 3, 6)]
    parts = layers.Embedding(4, 3, mask_zero=True), layers.Bidirectional(layers.GRU(4), "sum")
    return stack(examples, *parts, plain_names=True)


@model
def conv_lstm_1d_time_distributed():
    recurrent = layers.ConvLSTM1D(3, 2, padding="same", return_sequences=True)
    examples = [floats(1, 4, 6, 2), floats(2, 4, 6, 2)]
    return stack(examples, recurrent, layers.TimeDistributed(layers.Dense(2, "selu")))


@model
def transformer_block():
    x = keras.Input((None, 8))
    attended = layers.GroupQueryAttention(4, 4, 2)(x, x, use_causal_mask=True)
    y = layers.LayerNormalization()(x + attended)
    made = keras.Model(x, layers.EinsumDense("abc,cd->abd", (None, 5), "mish", "d")(y))
    return Source(made, [[x] for x in sequences(8)], made)


@model
def video_network():
    examples = [floats(1, 6, 8, 8, 2), floats(2, 4, 6, 8, 2)]
    return stack(
        examples,
        layers.Conv3D(4, 2, dilation_rate=2, padding="same", groups=1),
        layers.BatchNormalization(),
        layers.MaxPooling3D(3, 2, "same"),
        layers.Conv3DTranspose(2, 2, 2),
        layers.AveragePooling3D(2, 1, "same"),
        layers.UpSampling3D(),
        layers.Cropping3D(1),
    )


@model
def activations():
    names = ["selu", "softplus", "softsign", "mish", "celu", "log_sigmoid", "squareplus", "gelu"]
    return Source(lambda x: [keras.activations.get(name)(x) for name in names], [[floats(3, 4)]])


@model
def resizing_layers():
    methods = ("bicubic", "lanczos3", "area", "gaussian", "mitchellcubic")
    return Source(
        lambda x: [tf.image.resize(x, (7, 15), method, antialias=True) for method in methods],
        [[x] for x in images()],
    )


@model
def colour_adjustments():
    def function(x):
        x = tf.image.adjust_saturation(tf.image.adjust_hue(x, 0.2), 1.4)
        x = tf.image.adjust_contrast(tf.image.adjust_gamma(x, 0.8), 0.7)
        return tf.image.rgb_to_hsv(x), tf.image.per_image_standardization(x)

    return Source(function, [[x] for x in images()])


@model
def image_measures():
    def function(a, b):
        return tf.image.ssim(a, b, 1.0, 5), tf.image.sobel_edges(a), tf.image.total_variation(b)

    return Source(function, list(zip(images(), images())))


@model
def affine_warp_and_morphology():
    def function(x):
        transform = tf.constant([[0.9, 0.2, 1.0, -0.2, 0.9, 0.5, 0, 0]])
        warped = keras.ops.image.affine_transform(x, transform, fill_mode="reflect")
        ones = [1, 1, 1, 1]
        return tf.nn.erosion2d(warped, tf.ones((2, 2, 3)), ones, "SAME", "NHWC", ones)

    return Source(function, [[x] for x in images()])


@model
def picture_from_bytes():
    def function(content):
        picture = tf.io.decode_image(content, channels=3, expand_animations=False)
        return tf.image.resize_with_pad(tf.image.convert_image_dtype(picture, tf.float32), 8, 8)

    pictures = [integers(256, 5, 7, channels, dtype=np.uint8) for channels in (1, 4)]
    return Source(function, [[np.array(tf.io.encode_png(x).numpy(), object)] for x in pictures])


@model
def detector_head():
    def function(corners, scores):
        chosen, kept = tf.image.non_max_suppression_with_scores(corners, scores, 5, 0.6, 0.1, 0.5)
        padded = tf.image.non_max_suppression_padded(
            corners, scores, 6, pad_to_max_output_size=True
        )
        return tf.gather(corners, chosen), kept, *padded

    return Source(function, [[boxes(n), unit(n)] for n in (20, 33)])


@model
def region_pooling():
    def function(x, corners):
        which = tf.range(tf.shape(corners)[0]) % tf.shape(x)[0]
        crops = tf.image.crop_and_resize(x, corners * 1.3, which, (4, 4), "nearest", 0.5)
        return tf.nn.max_pool_with_argmax(crops, 2, 2, "SAME", include_batch_in_index=True)

    return Source(function, list(zip(images(), [boxes(3), boxes(5)])), plain_names=True)


@model
def mel_spectrogram():
    layer = layers.MelSpectrogram(400, 160, num_mel_bins=20)
    return stack([floats(1, 2000), floats(2, 2000)], layer)


@model
def spectral_filter():
    def function(x):
        spectrum = tf.signal.fftshift(tf.signal.fft(tf.complex(x, x * x)), -1)
        back = tf.signal.ifft(spectrum * tf.math.conj(spectrum) / 30)
        return tf.math.real(back), tf.signal.dct(x, norm="ortho"), tf.signal.idct(x)

    return Source(function, [[floats(2, 30)], [floats(3, 30)]])


@model
def fourier_convolution():
    def function(x):
        return tf.signal.irfft2d(tf.signal.rfft2d(x) * tf.constant(0.5 + 1j, tf.complex64))

    return Source(function, [[floats(1, 6, 10)], [floats(2, 6, 10)]])


@model
def speech_decoder():
    def function(logits):
        lengths = tf.fill(tf.shape(logits)[1:2], tf.shape(logits)[0])
        paths, scores = tf.nn.ctc_beam_search_decoder(logits, lengths, 8, 2)
        return *(tf.sparse.to_dense(path, -1) for path in paths), scores

    return Source(function, [[floats(9, 2, 5) * 2], [floats(6, 3, 5) * 2]])


@model
def ngram_tf_idf():
    layer = layers.TextVectorization(ngrams=2, output_mode="tf_idf")
    layer.adapt(SENTENCES[0].tolist())
    return stack(SENTENCES, layer)


@model
def character_model():
    layer = layers.TextVectorization(split="character", standardize="lower")
    layer.adapt(SENTENCES[0].tolist())
    return stack(SENTENCES, layer, layers.Embedding(30, 3), layers.GlobalAveragePooling1D())


@model
def tabular_features():
    lookup = layers.IntegerLookup(vocabulary=[3, 5, 8], output_mode="multi_hot", num_oov_indices=2)
    words = layers.StringLookup(vocabulary=["cat", "dog"], num_oov_indices=3)
    bins, crossing = layers.Discretization([-1.0, 0.0, 1.0]), layers.HashedCrossing(11)
    salted, counts = layers.Hashing(13, salt=[1, 2]), layers.CategoryEncoding(9, "count")

    def function(number, word, x):
        crossed = crossing((number[:, 0], word))
        return lookup(number), words(word), bins(x), crossed, salted(word), counts(number)

    examples = [[integers(9, len(s), 2, dtype=np.int64), s, floats(len(s))] for s in SENTENCES]
    function(*examples[0])  # It builds the layers.
    return Source(function, examples, [lookup, words])


@model
def string_handling():
    def function(lines):
        words = tf.strings.split(tf.strings.strip(tf.strings.upper(lines)))
        joined = tf.strings.reduce_join(tf.strings.substr(words, 0, 2), 1, separator="-")
        lengths = tf.strings.as_string(tf.strings.length(lines, "UTF8_CHAR"))
        digits = tf.strings.to_number(tf.strings.regex_replace(lengths + "x.5", "[a-z]", ""))
        return tf.strings.join([joined, lengths], "/"), digits

    return Source(function, [[x] for x in SENTENCES])


@model
def ragged_bags():
    table = tf.constant(floats(10, 3))

    def function(ids):
        ragged = tf.RaggedTensor.from_tensor(ids, padding=0)
        rows = tf.gather(table, ragged)
        both = tf.concat([ragged, ragged[:, ::-1]], 1)
        return tf.reduce_sum(rows, 1), both.to_tensor(-1), tf.reduce_max(ragged + 1, 1)

    return Source(function, [[integers(3, 3, 4)], [integers(10, 5, 2)]])


@model
def ragged_map():
    def function(lines):
        words = tf.strings.split(lines)
        return tf.map_fn(lambda row: tf.size(row), words, fn_output_signature=tf.int32)

    return Source(function, [[x] for x in SENTENCES])


@model
def sparse_embedding():
    table = tf.constant(floats(10, 3))

    def function(ids):
        sparse = tf.sparse.from_dense(ids)
        product = tf.sparse.sparse_dense_matmul(tf.cast(sparse, tf.float32), table[:4])
        return tf.nn.safe_embedding_lookup_sparse(table, sparse, combiner="sqrtn"), product

    return Source(function, [[integers(n, n, 4, dtype=np.int64)] for n in (2, 5)])


@model
def serialized_examples():
    def example(numbers):
        feature = tf.train.Feature(int64_list=tf.train.Int64List(value=numbers))
        return tf.train.Example(features={"feature": {"n": feature}}).SerializeToString()

    def function(records):
        wanted = {"n": tf.io.VarLenFeature(tf.int64), "x": tf.io.FixedLenFeature([], tf.float32, 2)}
        parsed = tf.io.parse_example(records, wanted)
        return tf.sparse.to_dense(parsed["n"]), parsed["x"]

    batches = [[[1, 2], []], [[3], [4], [5, 6, 7]]]
    return Source(function, [[np.array(list(map(example, batch)), object)] for batch in batches])


@model
def graph_network():
    def function(nodes, edges):
        messages, count = tf.gather(nodes, edges[:, 0]), tf.shape(nodes)[0]
        mean = tf.math.unsorted_segment_mean(messages, edges[:, 1], count)
        most = tf.tensor_scatter_nd_max(nodes, edges[:, 1:], messages)
        return mean, most, tf.math.bincount(edges[:, 1]), tf.unique_with_counts(edges[:, 0]).count

    return Source(function, [[floats(n, 3), integers(n, 2 * n, 2)] for n in (4, 6)])


@model
def kalman_filter():
    def step(state, seen):
        mean, covariance = state
        gain = tf.linalg.solve(covariance + tf.eye(2), covariance)
        return mean + tf.linalg.matvec(gain, seen - mean), covariance - gain @ covariance + 0.1

    def function(x):
        means, covariances = tf.scan(step, x, (tf.zeros(2), tf.eye(2)))
        return means, tf.linalg.slogdet(covariances)[1], tf.linalg.eigvalsh(covariances)

    return Source(function, [[floats(4, 2)], [floats(6, 2)]], plain_names=True)


@model
def least_squares_in_double():
    def function(a, b):
        a, b = tf.cast(a, tf.float64), tf.cast(b, tf.float64)
        fitted = tf.linalg.lstsq(a, b)
        return fitted, tf.reduce_mean(tf.square(a @ fitted - b)), tf.linalg.qr(a).r, tf.tanh(b)

    return Source(function, [[floats(n, 3), floats(n, 1)] for n in (5, 8)])


@model
def greedy_generation():
    cell, table = layers.GRUCell(6), tf.constant(floats(6, 6))
    cell.build((None, 6))

    def step(at, token, state, tokens):
        state = cell(tf.gather(table, token), [state])[0]
        token = tf.argmax(state, 1, tf.int32)
        tokens = tf.cond(
            at % 3 > 0, lambda: tokens.write(at, token), lambda: tokens.write(at, -token)
        )
        return at + 1, token, state, tokens

    def function(start, steps):
        first = 0, start, tf.gather(table, start), tf.TensorArray(tf.int32, 0, True)
        return tf.while_loop(lambda at, *_: at < steps, step, first)[3].stack()

    examples = [[integers(6, 2), np.array(4, np.int32)], [integers(6, 3), np.array(7, np.int32)]]
    return Source(function, examples, cell)


@model
def sampling():
    def function(logits, seed):
        noise = tf.random.stateless_normal(tf.shape(logits), seed)
        dropped = tf.nn.experimental.stateless_dropout(logits, 0.3, seed)
        return noise, dropped, tf.random.stateless_categorical(logits, 3, seed)

    return Source(function, [[floats(n, 5), integers(99, 2)] for n in (2, 3)])


@model
def statistics():
    def function(x):
        ordered = tf.sort(tf.reshape(x, [-1]))
        return (
            tf.searchsorted(ordered, tf.constant([-0.5, 0.5])),
            tf.histogram_fixed_width(x, [-2.0, 2.0], 5),
            tf.math.bessel_i0e(x) + tf.math.erfinv(tf.tanh(x) * 0.9) + tf.math.asinh(x),
            tf.math.cumprod(x, 1) + tf.math.cumulative_logsumexp(x, 1),
            tf.math.divide_no_nan(x, tf.round(x)) + tf.roll(x, 1, 1),
        )

    return Source(function, [[floats(2, 4)], [floats(3, 5)]])


@model
def six_dimensions():
    def function(x):
        y = tf.transpose(x[..., ::-1, tf.newaxis], [0, 6, 5, 3, 1, 2, 4])
        return tf.pad((y * y[:, :, :1])[:, 0], [[0, 1]] * 6), tf.tile(x, [1, 2, 1, 1, 1, 2]) / 3

    return Source(function, [[floats(n, 2, 3, 2, 2, 3)] for n in (1, 2)])


@model
def ctc_loss_with_blank_first():
    def function(logits, labels):
        lengths = tf.fill(tf.shape(labels)[:1], tf.shape(logits)[0])
        return tf.nn.ctc_loss(tf.sparse.from_dense(labels), logits, None, lengths, blank_index=0)

    return Source(function, [[floats(8, n, 5), integers(4, n, 3) + 1] for n in (2, 3)])


@model
def growing_array_with_plain_names():
    def function(x):
        def step(at, kept):
            return at + 1, tf.cond(
                x[at, 0] > 0, lambda: kept.write(kept.size(), x[at]), lambda: kept
            )

        first = 0, tf.TensorArray(tf.float32, 0, True, element_shape=[4])
        return tf.while_loop(lambda at, _: at < tf.shape(x)[0], step, first)[1].stack()

    return Source(function, [[floats(5, 4)], [floats(9, 4)]], plain_names=True)


@model
def distorted_crop():
    def function(x, seed):
        box = [[[0.1, 0.1, 0.8, 0.9]]]
        begin, size, _ = tf.image.stateless_sample_distorted_bounding_box(tf.shape(x), box, seed)
        return tf.slice(x, begin, size)

    return Source(function, [[unit(n, n + 3, 3), integers(99, 2)] for n in (12, 20)])


@model
def any_rank():
    return Source(tf.math.erf, [[floats(3)], [floats(2, 3, 4)], [floats()]])


def gradients(source):
    """What a training step computes, without the update."""

    def function(x):
        with tf.GradientTape() as tape:
            scores = source.owner(x)
            labels = tf.zeros(tf.shape(scores)[:1], tf.int32)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, scores))
        return loss, *tape.gradient(loss, [v.value for v in source.owner.trainable_variables])

    return source._replace(function=function)


@model
def gradients_of_a_cnn():
    parts = (
        layers.Conv2D(4, 3, 2, "same", activation="relu6"),
        layers.DepthwiseConv2D(2, activation="elu"),
        layers.AveragePooling2D(2, 1),
        layers.Conv2D(3, 1, activation="tanh"),
        layers.GlobalMaxPooling2D(),
    )
    return gradients(stack([unit(2, 10, 10, 3), unit(3, 10, 10, 3)], *parts))


@model
def gradients_of_an_lstm():
    return gradients(stack([floats(2, 5, 4), floats(3, 5, 4)], layers.LSTM(3)))
