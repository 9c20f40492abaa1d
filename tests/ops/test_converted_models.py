"""Models from TensorFlow's converter, against the outputs of the framework that they came from."""

import pytest

import nnpkg

from helpers import close, codes, data, recorded

NAMES = """
    argmaxpool bicubic bilstm_mask combined_nms composite conv3d_pool convlstm crop_resize ctc
    custom_crop decode_png einsum fnet gru_dyn hashing istft keras_export_lstm linalg lstm_batch
    lstm_custom_tl lstm_dyn lstm_fixed_flag map_fn mfcc mha patches scalar_string scatter svd
    textvec while_swaps
"""


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("name", NAMES.split())
def test_model_gives_the_recorded_outputs(name, threads):
    inputs, expected = recorded(name)
    with nnpkg.Session(data(f"converted/{name}.tflite"), threads=threads) as session:
        for _ in range(2):
            for got, wanted in zip(session.run(inputs), expected, strict=True):
                close(got, wanted, rtol=2e-5, atol=2e-5)


def test_a_builtin_that_the_library_fills_in_is_not_taken_for_a_common_name():
    assert "op-assumed" not in codes(nnpkg.validate(data("converted/mfcc.tflite")), "note")
