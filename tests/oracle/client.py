"""Asks TensorFlow for a case's answer. Answers are kept in build/, since it is slow to start."""

import hashlib
import os
import pickle
import subprocess
from pathlib import Path

import pytest

from helpers import ROOT

SERVER = Path(__file__).with_name("server.py")
ANSWERS = ROOT / "build" / "tensorflow-answers"


def tensorflow_python():
    return os.environ.get("NNPKG_TENSORFLOW") or pytest.skip("NNPKG_TENSORFLOW is not set")


def tensorflow_environment():
    """Without the sanitizers, and with the kernels that every processor has."""
    inherited = {key: value for key, value in os.environ.items() if key != "LD_PRELOAD"}
    return inherited | {"TF_CPP_MIN_LOG_LEVEL": "3", "TF_ENABLE_ONEDNN_OPTS": "0"}


class Oracle:
    def __init__(self):
        self._python, self._process, self._salt = tensorflow_python(), None, SERVER.read_bytes()
        ANSWERS.mkdir(parents=True, exist_ok=True)

    def ask(self, steps):
        question = pickle.dumps(steps)
        kept = ANSWERS / hashlib.sha256(self._salt + question).hexdigest()
        if kept.exists():
            return pickle.loads(kept.read_bytes())
        self._process = self._process or subprocess.Popen(
            [self._python, SERVER],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=tensorflow_environment(),
        )
        self._process.stdin.write(question)
        self._process.stdin.flush()
        try:
            answer = pickle.load(self._process.stdout)
        except EOFError:
            self.close()
            return {"invalid": "it crashes TensorFlow"}
        (partial := kept.with_suffix(f".{os.getpid()}")).write_bytes(pickle.dumps(answer))
        partial.replace(kept)
        return answer

    def close(self):
        if self._process:
            self._process.communicate()
        self._process = None
