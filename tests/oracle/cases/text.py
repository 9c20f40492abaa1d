"""TensorFlow Text's ops."""

import itertools

import numpy as np

from oracle.calls import call, cases, strings, values
from oracle.cases._text_models import VOCABULARY, models, tensor

i32, i64, yes, no = np.int32, np.int64, np.True_, np.False_
VALID = strings(
    [
        "The unable ab abc, grün! a!b", "", "  sea\u3000shells\t\x1c aaaaa  ", "日本語abcの文 Ωx.",
        "\uff21\uff22 ﬁ ẞ İ Σ e\u0301\u00ad\u200d ㎒ \u1100\u1161 ᾈ\u0301 😀", " ", "a $b\u1680ü¿",
    ]
)  # fmt: skip
TEXTS = np.append(VALID, strings([b"ab\xff \xe2\x82a\0b \x80"]))


def random_texts(rng, alphabet, count=60, longest=16):
    return strings(["".join(rng.choice(alphabet, rng.integers(longest))) for _ in range(count)])


@cases
def normalizing(rng):
    marks = random_texts(
        rng, list("aAİßǰΐᾈẛ\u017f\uff21\u0301\u0323\u0345\u034f\u00ad\u1100\u1161"), 200, 6
    )
    for x in (TEXTS.reshape(2, 4), marks, strings("Å"), TEXTS[:0]):
        yield call("CaseFoldUTF8", input=x)
        for form in ("NFC", "NFD", "NFKC", "nfkd"):
            yield call("NormalizeUTF8", input=x, normalization_form=form)
    yield call("NormalizeUTF8", input=TEXTS, normalization_form="NFX").fails()
    for x, name, offsets in itertools.product(
        (TEXTS, TEXTS[:0]), ("bert", "bert lower"), (False, True)
    ):
        model = tensor(name)
        yield call(
            "FastBertNormalize",
            input_values=x,
            fast_bert_normalizer_model=model,
            get_offsets=offsets,
        )


@cases
def whitespace_and_scripts(rng):
    config = strings(models()["whitespace"])
    # After a token, TensorFlow 2.18 wrongly counts only the last byte of a space as one.
    for x in (TEXTS[[0, 1, 3, 4, 5, 7]], strings(["\u3000a\t\u1680\x85b\x1c"]), TEXTS[:0]):
        yield call("TFText>WhitespaceTokenizeWithOffsetsV2", input_values=x, input_config=config)
    for x in (
        TEXTS,
        TEXTS[1:2],
        TEXTS[5:6],
        TEXTS[:0],
        random_texts(rng, list("a\u0431.  \u1680")),
    ):
        for dtype in ("int32", "int64"):
            decoded = call("UnicodeDecode", input=x, input_encoding="UTF-8", Tsplits=dtype)
            inputs = {"input_values": decoded[1], "input_splits": decoded[0]}
            if x.size > 1:  # Finding no token crashes TensorFlow.
                yield call("WhitespaceTokenizeWithOffsets", **inputs)
            for keep in (False, True):
                yield call("UnicodeScriptTokenizeWithOffsets", keep_whitespace=keep, **inputs)


@cases
def splitting(rng):
    def split(x, pattern, keep=""):
        return call(
            "RegexSplitWithOffsets", input=x, delim_regex_pattern=strings(pattern),
            keep_delim_regex_pattern=strings(keep),
        )  # fmt: skip

    texts = np.append(VALID, strings([b"ab\xff \xe2\x82"]))  # TensorFlow stops at a zero byte.
    for pattern in (r"(\s)", r"(\s+|\p{P}|\p{Han})", "(^.)", "a(b)c?", "b"):
        for keep in ("", r"(\p{P}|\p{Han}|b)"):
            yield split(texts, pattern, keep)
    yield split(TEXTS[:0], "(a)")
    yield split(TEXTS, "(a").fails()

    splits = i32(np.cumsum([0, *(len(text.decode()) for text in VALID)]))
    labels, logits = i32(rng.random(splits[-1]) < 0.8), values(rng, (len(VALID), 40, 2))
    for force in (False, True):
        options = {"input_values": VALID, "row_splits": splits}
        yield call(
            "SplitMergeTokenizeWithOffsets",
            labels=labels,
            force_split_at_break_character=force,
            **options,
        )
        options = {"strings": VALID, "force_split_at_break_character": np.bool_(force)}
        yield call("TokenizerFromLogits", logits=logits, **options)
        yield call("TokenizerFromLogits", logits=logits[:, :3], **options).fails()


@cases
def bytes_and_bits(rng):
    for x in (TEXTS, TEXTS[:0]):
        yield call("TFText>ByteSplitWithOffsets", input_values=x)
        for bits in (4, 24):
            yield call(
                "TFText>Utf8Binarize", input_tokens=x, word_length=6, bits_per_char=bits,
                replacement_char=0xFFFD,
            )  # fmt: skip

    def by_offsets(starts, ends):
        return call(
            "TFText>ByteSplitByOffsets", input_values=strings(["hello", "", "ab"]),
            input_start_offsets=i32(starts), input_end_offsets=i32(ends),
            input_row_splits=i64([0, 2, 2, 3]),
        )  # fmt: skip

    yield by_offsets([0, 1, 2], [5, 3, 2])
    yield by_offsets([0, 1, 0], [6, 3, 2]).fails()
    yield by_offsets([0, 3, 0], [5, 1, 2]).fails()


WORDS = strings(
    ["unable", "abc", "", "grün", "abx", "##", "##a", "###", "##x", "a" * 12, "a" * 13, b"a\xff"]
)


@cases
def wordpiece(rng):
    table = call("HashTableV2", key_dtype="string", value_dtype="int64", shared_name="pieces")
    filled = call(
        "LookupTableImportV2", table_handle=table[0], keys=strings(VOCABULARY),
        values=np.arange(len(VOCABULARY)),
    )  # fmt: skip
    choices = itertools.product(
        (False, True), (False, True), ((0, "row_lengths"), (2, "row_splits"))
    )
    for use_unknown, split_unknown, (characters, partition) in choices:
        yield call(
            "WordpieceTokenizeWithOffsets", input_values=WORDS, vocab_lookup_table=table[0],
            suffix_indicator="##", max_bytes_per_word=12, max_chars_per_token=characters,
            use_unknown_token=use_unknown, unknown_token="[UNK]",
            split_unknown_characters=split_unknown, output_row_partition_type=partition,
        ).after(filled)  # fmt: skip


@cases
def fast_wordpiece(rng):
    mixed = random_texts(
        rng, ["a", "a", "b", "c", "ü", "able", " ", "!", "#", "?", "日", "本", "x"], 300, 9
    )
    for name in ("wordpiece", "wordpiece of words", "wordpiece unmarked"):
        for x in (TEXTS, WORDS, mixed, TEXTS[:0]):
            yield call("FastWordpieceTokenizeWithOffsets", input_values=x, wp_model=tensor(name))
    rows = {
        "input_values": i32(rng.integers(0, len(VOCABULARY), 40)),
        "input_row_splits": i64([0, 0, *range(4, 41, 4)]),
    }
    yield call("TFText>FastWordpieceDetokenize", wp_model=tensor("wordpiece"), **rows)
    yield call(
        "TFText>FastWordpieceDetokenize", wp_model=tensor("wordpiece unmarked"), **rows
    ).fails()


ENDS = [
    dict(zip(("add_bos", "add_eos", "reverse"), choice))
    for choice in ((no, no, no), (yes, yes, no), (yes, no, yes))
]
BEST = {"nbest_size": i32(0), "alpha": np.float32(1)}


@cases
def sentencepiece(rng):
    for kind in ("unigram", "bpe"):
        handle = {"sp_handle": call("SentencepieceOp", model=models()[kind])[0]}
        for ends, dtype in itertools.product(ENDS, ("int32", "string")):
            options = {"input": TEXTS, "out_type": dtype, **handle, **BEST, **ends}
            yield call("SentencepieceTokenizeWithOffsetsOp", **options)
            yield (tokens := call("SentencepieceTokenizeOp", Tsplits="int32", **options))
            inputs = {"input_values": tokens[0], "input_splits": tokens[1]}
            yield call("SentencepieceDetokenizeOp", **handle, **inputs, **ends)
        yield call("SentencepieceTokenizeOp", input=TEXTS[:0], **handle, **BEST, **ENDS[0])
        yield call("SentencepieceVocabSizeOp", **handle)
        yield call("SentencepieceIdToStringOp", input=i32([0, 2, 9, 40]), **handle)
        yield call(
            "SentencepieceStringToIdOp", input=strings(["a", "<s>", "none", b"\xff"]), **handle
        )
        inputs = {"input_values": i32([999]), "input_splits": i64([0, 1])}
        yield call("SentencepieceDetokenizeOp", **handle, **inputs, **ENDS[0]).fails()

    options = {"sp_handle": call("SentencepieceOp", model=models()["unigram"])[0], **ENDS[1]}
    options["input"] = strings(["the sea shore", "she sells"])
    yield call(
        "SentencepieceTokenizeOp",
        nbest_size=i32(2),
        alpha=BEST["alpha"],
        return_nbest=True,
        **options,
    )
    # With so high an alpha, a sample is the best split.
    yield call(
        "SentencepieceTokenizeOp", nbest_size=i32([-1, 1]), alpha=np.float32([50, 1]), **options
    )
    yield call("SentencepieceTokenizeOp", return_nbest=True, **BEST, **options).fails()
    for model in (b"", b"none"):
        yield call(
            "SentencepieceVocabSizeOp", sp_handle=call("SentencepieceOp", model=model)[0]
        ).fails()


@cases
def fast_sentencepiece(rng):
    mixed = random_texts(rng, ["a", "a", "s", "he", "e", " ", "\t", "ü", "\uff33", "?", "語"], 200)
    for x, ends in zip((TEXTS, TEXTS, TEXTS, mixed, TEXTS[:0]), itertools.cycle(ENDS)):
        tokens = call(
            "TFText>FastSentencepieceTokenize", sp_model=tensor("encoder"), input=x, **BEST, **ends
        )
        yield tokens
        yield call(
            "TFText>FastSentencepieceDetokenize", sp_model=tensor("decoder"),
            input_values=tokens[0], input_splits=tokens[1],
        )  # fmt: skip


@cases
def ngrams(rng):
    def vector(*splits):
        return call("EnsureShape", input=i64(splits), shape=[None])[0]  # The op needs a known rank.

    x = strings(list("abcdefgh"))
    inputs = [
        (x, []), (x.reshape(2, 1, 4), []), (x, [vector(0, 5, 5, 7, 8)]),
        (x, [vector(0, 1, 3), vector(0, 4, 4, 8)]),
    ]  # fmt: skip
    for (tokens, splits), width in itertools.product(inputs, (1, 3, 5)):
        yield call(
            "TFText>NgramsStringJoin", input_values=tokens, input_row_splits=splits, width=width,
            axis=-1, string_separator="|",
        )  # fmt: skip


@cases
def trimming(rng):
    for dtype, count, limit in itertools.product(("int32", "string"), (1, 3), (0, 1, 5, 8, 99)):
        splits = [np.cumsum([0, *rng.integers(0, 7, 12)]) for _ in range(count)]
        segments = [values(rng, (each[-1],), dtype) for each in splits]
        for op in ("TFText>RoundRobinTrim", "TFText>RoundRobinGenerateMasks"):
            yield call(
                op, max_sequence_length=i32(limit), input_values=segments, input_row_splits=splits
            )
