"""String ops and tokenizers: real models, ops that TensorFlow lacks, and hostile input."""

import numpy as np
import pytest

import nnpkg

from builder import Model
from helpers import data, run

i32, i64 = np.int32, np.int64
SENTENCE = "The quick  brown fox, grün 日本"


def text(*items):
    return np.array(items, object)


def outputs_of(op, inputs, dtypes, **options):
    model = Model()
    given = [model.input(x.shape, "string" if x.dtype == object else x.dtype.name) for x in inputs]
    outputs = [model.tensor((), dtype) for dtype in dtypes.split()]
    model.custom(op, given, outputs, options)
    return [y.tolist() for y in run(model.output(*outputs), inputs)]


def reported(name, x, **options):
    with nnpkg.Session(data(f"reported/{name}.tflite"), **options) as session:
        return session.run([x])


# From TensorFlow 2.18.1's Interpreter, with TensorFlow Text.
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        (
            "sentencepiece_tokenizer_flex_op",
            [[[69, 932, 80, 30, 127, 24, 74, 21, 297, 5, 347, 0, 24, 4, 0]]],
        ),
        ("wiki40b-lm-en", [[[26, 8941, 2551, 8, 12935, 9, 5697, 14146, 8, 0]]]),
        ("whitespace_tokenizer_flex_delegate", [SENTENCE.encode().split(), [0, 6]]),
    ],
)
def test_tokenizer_model_gives_tensorflows_tokens(name, expected):
    assert [y.tolist() for y in reported(name, [SENTENCE])] == expected


def test_whitespace_tokenizer_gives_row_splits_for_each_axis():
    # From TensorFlow Text's WhitespaceTokenizer.
    x = [["a b", "c"], ["", "d e f"]]
    tokens, *splits = reported("whitespace_tokenizer_to_ragged_2d_input", x, any_shape=True)
    assert tokens.tolist() == b"a b c d e f".split()
    assert [y.tolist() for y in splits] == [[0, 2, 4], [0, 2, 3, 3, 6]]


# From MediaPipe 0.10.14's LanguageDetector: the best language's position, and its probability.
@pytest.mark.parametrize(
    ("sentence", "language", "probability"),
    [
        ("To be, or not to be: 42?", 20, 0.9996428),
        ("分久必合合久必分", 108, 0.5054237),
        ("हिन्दी भाषा  😀", 36, 0.8287183),
        ("İSTANBUL", 100, 0.5007706),  # It is shorter in lower case, and the next is longer.
        ("Ⱥla casa", 22, 0.3454253),
        ("la casa " * 17 + "und noch viel mehr", 22, 0.9808002),
    ],
)
def test_language_detector_agrees_with_mediapipe(sentence, language, probability):
    (scores,) = reported("mediapipe_language_detector", [sentence])
    assert (scores.argmax(), scores.max()) == (language, pytest.approx(probability, abs=1e-5))


# From MediaPipe 0.10.14's TextEmbedder. The model holds three tokens, and fails on more there too.
@pytest.mark.parametrize(
    ("sentence", "start"),
    [
        ("the  cat", [-124.03748, -579.22656, -269.36905]),
        ("\uff34he", [23.312754, -0.34798026, 15.833179]),
        ("分久必合合久必分", [20.570078, -0.3070414, 13.970452]),
    ],
)
def test_text_embedder_agrees_with_mediapipe(sentence, start):
    (embedding,) = reported("dummy_sp_text_embedder", [sentence])
    np.testing.assert_allclose(embedding[0, :3], start, rtol=1e-5)


def test_older_ngrams_op_joins_dense_and_ragged_rows():
    options = {"width": 2, "axis": -1, "reduction_type": "STRING_JOIN", "string_separator": "|"}
    x = text(b"a", b"b", b"c", b"d")
    assert outputs_of("tftext:Ngrams", [x.reshape(2, 2)], "string", **options) == [
        [[b"a|b"], [b"c|d"]]
    ]
    ragged = outputs_of("tftext:Ngrams", [x, i64([0, 3, 4])], "string int64", **options)
    assert ragged == [[b"a|b", b"b|c"], [0, 2, 2]]


def test_text_goes_on_after_a_zero_byte():
    """TensorFlow drops the rest in these ops."""
    x = text(b"A\0B c")
    assert outputs_of("FlexStringLower", [x], "string", encoding="utf-8") == [[b"a\0b c"]]
    inputs = [x, text(b"( )"), text(b"")]
    tokens, *_ = outputs_of("FlexRegexSplitWithOffsets", inputs, "string int64 int64 int64")
    assert tokens == [b"A\0B", b"c"]


def test_a_token_keeps_no_byte_of_a_long_space():
    """TensorFlow Text 2.18 keeps all but the last."""
    config = text((1 << 0x3000).to_bytes(0x601, "little"))
    inputs = [text("a\u3000b".encode()), config]
    found = outputs_of(
        "FlexTFText>WhitespaceTokenizeWithOffsetsV2", inputs, "string int64 int32 int32"
    )
    assert found == [[b"a", b"b"], [0, 2], [0, 4], [1, 5]]


def test_blank_rows_have_no_tokens():
    """That crashes TensorFlow."""
    inputs, dtypes = [i32([32, 9]), i64([0, 0, 2])], "int32 int64 int64 int64 int64"
    found = outputs_of("FlexWhitespaceTokenizeWithOffsets", inputs, dtypes)
    assert found == [[], [0], [], [], [0, 0, 0]]


AB, HUGE, NO = text(b"a", b"b"), 2**31 - 1, np.array(False)
PADS = {"separator": "", "left_pad": "", "right_pad": "", "preserve_short_sequences": False}
CODES, CODEBOOK = np.uint8([[0], [1], [2]]), np.float32([[1], [2]])
DAMAGED = np.uint8([200, 0, 0, 0, 1, 2])
HOSTILE = [
    ("FlexAsString", [i32([1, 2])], "string", {"width": HUGE}, "too large"),
    ("FlexDecodePaddedRaw", [AB, i32([HUGE])], "uint8", {}, "too large"),
    ("FlexUnsortedSegmentJoin", [AB, i32([0, 1]), i64([2**40])], "string", {}, "too large"),
    (
        "FlexStringNGrams", [AB, i32([0, 2])], "string int32",
        {"ngram_widths": [HUGE], "pad_width": -1, **PADS}, "too large",
    ),
    ("FlexStaticRegexReplace", [AB], "string", {"pattern": "a", "rewrite": "\\q"}, "backslash"),
    ("FlexUnicodeDecode", [AB], "int64 int32", {"input_encoding": "Shift_JIS"}, "Shift_JIS"),
    (
        "FlexRegexSplitWithOffsets", [AB, text(b"(x*)"), text(b"")], "string int64 int64 int64",
        {}, "without a delimiter",
    ),
    (
        "FlexWhitespaceTokenizeWithOffsets", [i32([97]), i64([0, 9])],
        "int32 int64 int64 int64 int64", {}, "row splits",
    ),
    ("FlexSentencepieceVocabSizeOp", [i32([0])], "int32", {}, "not from SentencepieceOp"),
    ("FlexFastBertNormalize", [AB, DAMAGED], "string int64 int64", {}, "damaged"),
    (
        "TFSentencepieceTokenizeOp", [DAMAGED, AB, i32([0]), np.float32([0]), NO, NO, NO],
        "int32 int32", {}, "damaged",
    ),
    (
        "NGramHash", [AB[:1]], "int32",
        {"seed": 1, "ngram_lengths": [1], "vocab_sizes": [0]}, "must be positive",
    ),
    ("KmeansEmbeddingLookup", [i32([[-1]]), CODES, CODEBOOK], "float32", {}, "from 0 to 2"),
    ("KmeansEmbeddingLookup", [i32([[2]]), CODES, CODEBOOK], "float32", {}, "outside the codebook"),
]  # fmt: skip


@pytest.mark.parametrize(
    ("op", "inputs", "dtypes", "options", "message"), HOSTILE, ids=[case[0] for case in HOSTILE]
)
def test_bad_input_is_refused(op, inputs, dtypes, options, message):
    with pytest.raises(nnpkg.KernelError, match=message):
        outputs_of(op, inputs, dtypes, **options)
