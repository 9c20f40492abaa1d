"""The tokenizers' models. TensorFlow Text builds them once, when it runs this file."""

import functools
import hashlib
import io
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

VOCABULARY = [
    "[UNK]", "a", "b", "ab", "the", "un", "##a", "##b", "##c", "##able", "##ü", "gr", "##n", "!",
    "#", "###", "a!", "##!", "日", "語", "ü",
]  # fmt: skip
CORPUS = [
    "the quick brown fox jumps over the lazy dog", "grüne Bäume und größere Häuser",
    "she sells sea shells on the sea shore", "aaa aaaa aa a, 12 345!", "日本語の文です",
]  # fmt: skip


def _build(sentencepiece_model):
    import tensorflow_text  # noqa: F401
    from tensorflow_text.core.pybinds import (
        pywrap_fast_bert_normalizer_model_builder as normalizer,
    )
    from tensorflow_text.core.pybinds import (
        pywrap_fast_wordpiece_tokenizer_model_builder as wordpiece,
    )
    from tensorflow_text.core.pybinds import pywrap_model_converter as converter
    from tensorflow_text.core.pybinds import pywrap_whitespace_tokenizer_config_builder as spaces

    def pieces(indicator, is_split, detokenizes=True):
        return wordpiece.build_fast_wordpiece_model(
            VOCABULARY, 12, indicator, "[UNK]", is_split, detokenizes
        )

    return {
        "whitespace": spaces.build_whitespace_tokenizer_config(),
        "bert": normalizer.build_fast_bert_normalizer_model(False),
        "bert lower": normalizer.build_fast_bert_normalizer_model(True),
        "wordpiece": pieces("##", False),
        "wordpiece of words": pieces("##", True),
        # Splitting the words too, TensorFlow would wrongly drop the token before an unknown one.
        "wordpiece unmarked": pieces("", True, False),
        "encoder": converter.convert_sentencepiece_model(sentencepiece_model),
        "decoder": converter.convert_sentencepiece_model_for_decoder(sentencepiece_model),
    }


def _train(kind, **options):
    import sentencepiece

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS * 3), model_writer=(model := io.BytesIO()), model_type=kind,
        hard_vocab_limit=False, num_threads=1, minloglevel=2, **options,
    )  # fmt: skip
    return model.getvalue()


@functools.cache
def models():
    from oracle.client import ANSWERS, tensorflow_environment, tensorflow_python

    kept = ANSWERS / f"text-{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()}"
    if not kept.exists():
        made = {
            "unigram": _train("unigram", vocab_size=70),
            "bpe": _train(
                "bpe", vocab_size=340, byte_fallback=True, normalization_rule_name="identity"
            ),
        }
        built = subprocess.run(
            [tensorflow_python(), "-I", __file__], input=made["unigram"], stdout=subprocess.PIPE,
            env=tensorflow_environment(), check=True,
        )  # fmt: skip
        ANSWERS.mkdir(parents=True, exist_ok=True)
        kept.write_bytes(pickle.dumps(made | pickle.loads(built.stdout)))
    return pickle.loads(kept.read_bytes())


def tensor(name):
    return np.frombuffer(models()[name], np.uint8)


if __name__ == "__main__":
    sys.stdout.buffer.write(pickle.dumps(_build(sys.stdin.buffer.read())))
