"""Text in each encoding that editors save."""

import pytest

from nnpkg.spec.text_file import decode_text


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_unicode_with_or_without_a_byte_order_mark(encoding, mark):
    text = "name=\xe9\u4e16\U0001f600\r\n"
    assert decode_text((mark + text).encode(encoding), "file", "code") == text
