"""A progress bar for work on large files, shown only on a terminal."""

from __future__ import annotations

import sys
from collections.abc import Iterator

import click

from ..spec.blob import Blob
from ..spec.errors import printable


def chunks_with_progress(blob: Blob, label: str) -> Iterator[bytes]:
    if not (blob.path and sys.stderr and sys.stderr.isatty()):
        yield from blob.chunks()
        return
    with click.progressbar(length=len(blob.data), label=printable(label), file=sys.stderr) as bar:
        for chunk in blob.chunks():
            yield chunk
            bar.update(len(chunk))
