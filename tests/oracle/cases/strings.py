import itertools

import numpy as np

from oracle.calls import COMPLEXES, FLOATS, INDICES, INTEGERS, call, cases, strings, values

i32, i64 = np.int32, np.int64
TEXTS = strings(
    [
        ["Hello, World!", "  a  b\tc\n", "", "GRÜN ß İ ΟΔΟΣ ǆ"],
        ["abxd,,x,", "日本 語 😀", b"A\xffb\xe2\x82 \0z\x80", "it's <br /> [3.5]\\^-"],
    ]
)
SHAPED = (TEXTS, strings("One, two"), TEXTS[:0])
KERAS_PUNCTUATION = r'[!"#$%&()\*\+,-\./:;<=>?@\[\\\]^_`{|}~\']'


@cases
def editing(rng):
    for x in SHAPED:
        yield call("StringStrip", input=x)
        for op, encoding in itertools.product(("StringLower", "StringUpper"), ("", "utf-8")):
            # With an encoding, TensorFlow wrongly ends a string at a zero byte.
            text = strings(np.vectorize(lambda s: s.replace(b"\0", b""), "O")(x)) if encoding else x
            yield call(op, input=text, encoding=encoding)
        for unit in ("BYTE", "UTF8_CHAR"):
            yield call("StringLength", input=x, unit=unit)
    yield call("StringLower", input=TEXTS, encoding="latin-1").fails()


@cases
def substrings(rng):
    x = strings([["héllo", "日本語"], ["abc", "a😀b"]])
    for unit in ("BYTE", "UTF8_CHAR"):
        for pos, length in itertools.product((0, 1, 3, -1, -3), (0, 2, 99, -1)):
            case = call("Substr", input=x, pos=i32(pos), len=i32(length), unit=unit)
            yield case.fails() if unit != "BYTE" and max(pos, length) < 0 else case
        yield call("Substr", input=x, pos=i64([1, -2]), len=i64([1, 2]), unit=unit)
        yield call("Substr", input=x[0, :1], pos=i64([0, 1, 2]), len=i64([3, 2, 1]), unit=unit)
        yield call("Substr", input=strings(""), pos=i32(0), len=i32(1), unit=unit)
        yield call("Substr", input=x[:0], pos=i32(7), len=i32(1), unit=unit)
        for pos in (4, -4):
            yield call("Substr", input=x, pos=i32(pos), len=i32(1), unit=unit).fails()
    yield call("Substr", input=x, pos=i32([0, 1]), len=i32(1)).fails()
    yield call("Substr", input=x, pos=i32([0, 1, 2]), len=i32([1, 1, 1])).fails()


@cases
def splitting(rng):
    x = np.append(TEXTS, strings([" ", ",", "a\v\f\rb\x1cc"]))
    for separator in map(strings, ("", " ", ",", ",,", ", x", "語")):
        for limit in (-1, 0, 1, 3):
            yield call("StringSplitV2", input=x, sep=separator, maxsplit=limit)
        for skip in (False, True):
            yield call("StringSplit", input=x, delimiter=separator, skip_empty=skip)
    for op, name in (("StringSplit", "delimiter"), ("StringSplitV2", "sep")):
        yield call(op, input=x[:0], **{name: strings(" ")})
        yield call(op, input=strings([""]), **{name: strings("")})
        yield call(op, input=TEXTS, **{name: strings(" ")}).fails()
        yield call(op, input=x, **{name: strings([" ", ","])}).fails()


@cases
def patterns(rng):
    classes = (KERAS_PUNCTUATION, "[[:punct:]]", r"[\s\d]", "[^a-z]", r"[\W]", "[a-c]+", "[a][b]")
    others = ("x*", "", r"\b", "^.", r"\s+$", r"\p{Lu}|\p{Han}", "(?i)ü", "<br />", "[]a]", "[ü]")
    for pattern in classes + others:
        for rewrite in ("", " ", r"<\0\\>"):
            yield call("StaticRegexReplace", input=TEXTS, pattern=pattern, rewrite=rewrite)
        yield call(
            "StaticRegexReplace", input=TEXTS, pattern=pattern, rewrite="-", replace_global=False
        )
    for x, rewrite in itertools.product(SHAPED, (r"\2\1", r"\10", r"\3")):
        pattern = strings(r"(\w)(,)?")
        yield call("RegexReplace", input=x, pattern=pattern, rewrite=strings(rewrite))
    for x, pattern in itertools.product(SHAPED, (".*", r"\w+, \w+!?", "a|abxd.*", "")):
        yield call("StaticRegexFullMatch", input=x, pattern=pattern)
        yield call("RegexFullMatch", input=x, pattern=strings(pattern))
    for pattern in ("(", r"(a)\1", "(?=a)"):
        yield call("StaticRegexReplace", input=TEXTS, pattern=pattern, rewrite="").fails()
        yield call("RegexFullMatch", input=TEXTS, pattern=strings(pattern)).fails()


@cases
def hashes(rng):
    lengths = strings([rng.bytes(size) for size in (*range(36), 64, 65, 96, 97, 257, 1000)])
    for x, buckets in itertools.product((*SHAPED, lengths), (7, 2**63 - 1)):
        yield call("StringToHashBucket", string_tensor=x, num_buckets=buckets)
        yield call("StringToHashBucketFast", input=x, num_buckets=buckets)
        yield call("StringToHashBucketStrong", input=x, num_buckets=buckets, key=[133, -(2**62)])
    yield call("StringToHashBucketStrong", input=TEXTS, num_buckets=3, key=[1]).fails()
    method = strings("farmhash64")
    for dtype in ("string", "float32", "int64", "bool"):
        for shape in ((3,), (3, 1), (2, 3, 2), (0, 2)):
            yield call("Fingerprint", data=values(rng, shape, dtype), method=method)
    yield call("Fingerprint", data=i32(1), method=method).fails()
    yield call("Fingerprint", data=TEXTS, method=strings("md5")).fails()


@cases
def joining(rng):
    x = values(rng, (2, 3, 4), "string")
    for inputs in ([x], [x, strings("-\0"), x], [strings("a"), strings("b")], [x[:0], x[:0]]):
        yield call("StringJoin", inputs=[np.asarray(part) for part in inputs], separator=", ")
    yield call("StringJoin", inputs=[x, x[0]]).fails()
    for axes, keep in itertools.product((0, -1, [0, 2], [2, 0], [1, 2, 0], []), (False, True)):
        yield call(
            "ReduceJoin", inputs=x, reduction_indices=i32(axes), keep_dims=keep, separator="|"
        )
    for axis in (0, 1):
        yield call("ReduceJoin", inputs=x[:, :0], reduction_indices=i32(axis))
    for axes in (3, [0, -3]):
        yield call("ReduceJoin", inputs=x, reduction_indices=i32(axes)).fails()

    def by_segment(x, ids, count=3):
        return call(
            "UnsortedSegmentJoin", inputs=x, segment_ids=ids, num_segments=i32(count), separator="|"
        )

    yield by_segment(x, i32([2, 2]))
    yield by_segment(x, rng.integers(0, 3, (2, 3)))
    yield by_segment(x, rng.integers(0, 3, (2, 3, 4)), 4)
    yield by_segment(x[:0], i32([]))
    for ids in ([0, 3], [0, -1], [0, 1, 2]):
        yield by_segment(x, i32(ids)).fails()


@cases
def ngrams(rng):
    def of(splits, widths, pad_width=0, preserve=False, data="abcdefg"):
        return call(
            "StringNGrams", data=strings(list(data)), data_splits=splits, separator="|",
            ngram_widths=widths, left_pad="<", right_pad=">", pad_width=pad_width,
            preserve_short_sequences=preserve,
        )  # fmt: skip

    for options in itertools.product(([1], [3, 2], [5]), (0, 1, 9, -1), (False, True)):
        yield of(i64([0, 4, 4, 5, 7]), *options)
    yield of(i32([0, 7]), [], 1, True)
    yield of(i32([0, 0]), [2], -1, data="")
    yield of(i32([0, 7]), [], -1, True).fails()
    yield of(i32([0, 7]), [0]).fails()
    for splits in ([1, 7], [0, 8], [0, 5, 4, 7]):
        yield of(i32(splits), [2]).fails()


@cases
def as_string(rng):
    for dtype in (*FLOATS, *INTEGERS, *COMPLEXES, "bool", "string"):
        x = values(rng, (2, 3), dtype)
        yield call("AsString", input=x)
        if dtype == "string":
            x = TEXTS[0]  # With a width, TensorFlow wrongly ends a string at a zero byte.
        if dtype in ("int32", "uint8", "float32", "complex64", "bool", "string"):
            for fill in " +-0#":
                yield call("AsString", input=x, width=11, fill=fill)
    x = np.float32([0, -0.0, 1e-7, 2.5, 123456789, 1e30, np.inf, -np.inf, np.nan])
    for style, precision in itertools.product(
        ({}, {"scientific": True}, {"shortest": True}), (-1, 0, 3)
    ):
        yield call("AsString", input=x, precision=precision, width=8, fill="0", **style)
    yield call("AsString", input=i64(-(2**63)))
    yield call("AsString", input=np.uint64([2**64 - 1]))
    yield call("AsString", input=x[:0])
    yield call("AsString", input=i32(1), precision=2).fails()
    yield call("AsString", input=x, fill="x", width=9).fails()
    yield call("AsString", input=x, scientific=True, shortest=True).fails()


@cases
def string_format(rng):
    for dtype in (*FLOATS, "int8", "uint64", "bool", "string"):
        yield call(
            "StringFormat",
            inputs=[values(rng, (2, 7), dtype), values(rng, (), dtype)],
            template="%s, %s!",
        )
    for shape, count in itertools.product(((7,), (5, 1, 3), (0, 2), (2, 0)), (-1, 0, 1, 3)):
        yield call("StringFormat", inputs=[values(rng, shape, "int32")], summarize=count)
    yield call("StringFormat", inputs=[TEXTS], template="<{}>", placeholder="{}")
    yield call("StringFormat", inputs=[np.float32([1.5, 1e-7, 1e10, np.nan, -np.inf, 0.1])])


@cases
def numbers(rng):
    def read(text, dtype):
        return call("StringToNumber", string_tensor=strings(text), out_type=dtype)

    for dtype in ("float32", "float64"):
        yield read(
            [[" 1 ", "+1.5", "-0", ".5", "5."], ["1E3", "1e999", "-inf", "NaN", "0x1F"]], dtype
        )
        for text in ("", "1 2", "1_0", "1f", "e3", "infinity"):
            yield read(text, dtype).fails()
    for dtype in (*INDICES, "uint32", "uint64"):
        limits = np.iinfo(dtype)
        yield read([" 12\n", "007", str(limits.min), str(limits.max)], dtype)
        yield read([], dtype)
        for text in ("", "+1", "1.0", str(limits.min - 1), str(limits.max + 1)):
            yield read(text, dtype).fails()


@cases
def raw_bytes(rng):
    for dtype in (*FLOATS, *COMPLEXES, "int8", "uint8", "int16", "uint16", *INDICES, "bool"):
        for order in "<>":
            numbers = values(rng, (2, 3), dtype)
            step = 1 if order == "<" else -1
            x = strings([row.tobytes()[::step] for row in numbers])
            options = {"out_type": dtype, "little_endian": order == "<"}
            yield call("DecodeRaw", bytes=x, **options)
            if dtype not in (*COMPLEXES, "bool", "float16"):
                x[0] = x[0][: numbers.itemsize]
                length = i32(2 * numbers.itemsize)
                yield call("DecodePaddedRaw", input_bytes=x, fixed_length=length, **options)
    for x in ("abcd", [], ["", ""]):
        yield call("DecodeRaw", bytes=strings(x), out_type="int16")
        yield call("DecodePaddedRaw", input_bytes=strings(x), fixed_length=i32(6), out_type="int16")
    for x in (["abc"], ["ab", "abcd"]):
        yield call("DecodeRaw", bytes=strings(x), out_type="int16").fails()
    for length in (0, 3):
        yield call(
            "DecodePaddedRaw", input_bytes=TEXTS, fixed_length=i32(length), out_type="int16"
        ).fails()


@cases
def base64(rng):
    for x, pad in itertools.product(SHAPED, (False, True)):
        yield (encoded := call("EncodeBase64", input=x, pad=pad))
        yield call("DecodeBase64", input=encoded[0])
    for text in ("Q", "QQ=", "Q+/A", "QQ==QQ==", "====", "QUJD\n"):
        yield call("DecodeBase64", input=strings(text)).fails()


@cases
def csv(rng):
    defaults = [i32([7]), np.float32([0.5]), strings(["none"])]

    def read(records, defaults=defaults, **options):
        return call("DecodeCSV", records=strings(records), record_defaults=defaults, **options)

    yield read([["1,2.5,a b", ",,"], ['"3", 4 ,"x,""y""\n"', '\n5,1e3,""']])
    yield read([])
    yield read('1;NA;"a', field_delim=";", use_quote_delim=False, na_value="NA")
    yield read(['1,x,2,y,z,"bad"quote', "1,,2,,"], select_cols=[0, 2, 4])
    yield read(["9007199254740993]0.1"], [i64([]), np.float64([])], field_delim="]")
    for record in ("1,2", "1,2,3,4", "x,2,3", '1,2,a"b', '1,2,"a', '1,2,"a"b', "1,2,a\n", ""):
        yield read(record).fails()
    yield read(",1", [i32([]), i32([])]).fails()
    yield read("1,2,3", select_cols=[0, 1, 3]).fails()
    yield read("1,2,3", select_cols=[1, 0, 2]).fails()


@cases
def unicode_decoding(rng):
    text = "a\x01é€😀\ufffd"
    broken = b"\xc0\x80 \xed\xa0\x80 \xf0\x9f\x98 \xf4\x90\x80\x80 \xe0\x80"
    inputs = {
        "UTF-8": [*TEXTS.flat, text, broken],
        "UTF-16-BE": [text.encode("utf-16-be"), b"\xd8\0\0a\xdc\0\0", b"\0a\xd8\0"],
        "utf-16le": [text.encode("utf-16-le"), b"\0\xd8a\0\0\xdc\0"],
        # One string each, since TensorFlow wrongly keeps the first's byte order for the others.
        "UTF-16": [("\ufeff" + text).encode("utf-16-le")],
        "utf16": [("\ufeff" + text).encode("utf-16-be")],
        "UTF-32": [text.encode("utf-32-be")],
        "utf32": [("\ufeff" + text).encode("utf-32-le")],
        "UTF-32-BE": [text.encode("utf-32-be"), b"\0\x11\0\0\0\0\xd8\0\0\0"],
        "ISO-8859-1": [b"a\x80\xff"],
        "US-ASCII": [b"a\x80\xffb"],
    }
    policies = (
        {},
        {"errors": "ignore"},
        {"replacement_char": 63, "replace_control_characters": True},
    )
    for (encoding, texts), policy in itertools.product(inputs.items(), policies):
        options = {"input": strings(texts), "input_encoding": encoding, **policy}
        yield call("UnicodeDecodeWithOffsets", **options)
        yield call("UnicodeTranscode", output_encoding="UTF-8", **options)
    utf8 = {"input_encoding": "UTF-8"}
    for x in SHAPED:
        yield call("UnicodeDecode", input=x, Tsplits="int32", **utf8)
        for encoding in ("UTF-16-BE", "UTF-32-BE"):
            yield call("UnicodeTranscode", input=x, output_encoding=encoding, **utf8)
    strict = {"errors": "strict", "replace_control_characters": True, **utf8}
    yield call("UnicodeDecode", input=strings(text), **strict)
    yield call("UnicodeDecode", input=TEXTS, **strict).fails()
    yield call("UnicodeTranscode", input=strings(text), output_encoding="UTF-8", **strict).fails()
    yield call("UnicodeDecode", input=TEXTS, input_encoding="none").fails()
    yield call("UnicodeDecode", input=TEXTS, replacement_char=-1, **utf8).fails()


@cases
def unicode_encoding(rng):
    x = i32([65, 0, 0xE9, 0x1F600, 0xFFFE, 0xFDD0, -1, 0x110000, 66])

    def write(x, splits, encoding="UTF-8", **options):
        return call(
            "UnicodeEncode",
            input_values=x,
            input_splits=splits,
            output_encoding=encoding,
            **options,
        )

    for encoding, errors in itertools.product(
        ("UTF-8", "UTF-16-BE", "UTF-32-BE"), ("replace", "ignore")
    ):
        yield write(x, i64([0, 4, 4, 7, 9]), encoding, errors=errors, replacement_char=63)
    yield write(i32([0xD800, 65]), i32([0, 2]))
    yield write(i32([0xD800, 65]), i32([0, 2]), errors="ignore")
    yield write(x[:4], i32([0, 4]), errors="strict")
    yield write(x[:0], i32([0]))
    yield write(x, i32([0, 9]), errors="strict").fails()
    for splits in ([], [1, 9], [0, 10], [0, 5, 4, 9]):
        yield write(x, i32(splits)).fails()


@cases
def unicode_scripts(rng):
    def agree_where_assigned(ours, theirs):
        # TensorFlow's Unicode is older, and calls the script of a newer character unknown.
        assigned = theirs[0] != 103
        np.testing.assert_array_equal(ours[0][assigned], theirs[0][assigned])

    yield call(
        "UnicodeScript", input=i32([[65, 32, 0x301, 0x4E00], [-1, 0x110000, 0xD800, 0xE000]])
    )
    yield call("UnicodeScript", input=i32([]))
    every_script = np.arange(0, 0x20000, 13, dtype=i32)
    yield call("UnicodeScript", input=every_script).judged_by(agree_where_assigned)
