import numpy as np

from nnpkg.testing import opcheck

from helpers import same


def test_the_tokenizer_pads_its_rows():
    expected = np.array([[b"a", b"\xff\x1c"], [b"c", b""]], object)
    same(
        opcheck(
            None, "tftext:WhitespaceTokenizer", [np.array([b" a\n\xff\x1c", b"c"])], [expected]
        ),
        [expected],
    )
