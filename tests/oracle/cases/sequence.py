import itertools

import numpy as np

from oracle.calls import call, cases, values

i32, i64 = np.int32, np.int64


def sparse(rows):
    indices = [(b, i) for b, row in enumerate(rows) for i in range(len(row))]
    return i64(indices).reshape(-1, 2), i32([label for row in rows for label in row])


@cases
def decoders(rng):
    def decode(kind, shape, lengths, dtype="float32", **options):
        x = values(rng, shape, dtype) * 2
        return call(f"CTC{kind}Decoder", inputs=x, sequence_length=i32(lengths), **options)

    for dtype, merge in itertools.product(("float32", "float64"), (False, True)):
        common = {"dtype": dtype, "merge_repeated": merge}
        for blank in (-1, 0, 2, -4):
            yield decode("Greedy", (12, 3, 4), [12, 0, 7], blank_index=blank, **common)
        for width, paths, classes in [(1, 1, 3), (2, 2, 4), (5, 3, 9), (16, 4, 30), (100, 1, 5)]:
            search = {"beam_width": width, "top_paths": paths, **common}
            # TensorFlow adds up even a double's logarithms in single precision.
            yield decode("BeamSearch", (30, 3, classes), [30, 4, 17], **search).within(1e-5)
    for kind, options in (("Greedy", {}), ("BeamSearch", {"beam_width": 3, "top_paths": 1})):
        yield decode(kind, (4, 0, 3), [], **options).fails()
        yield decode(kind, (4, 2, 1), [4, 2], **options)
        yield decode(kind, (4, 2, 3), [0, -1], **options)
        yield decode(kind, (4, 2, 3), [5, 1], **options).fails()
        yield decode(kind, (4, 2, 3), [1], **options).fails()
        yield decode(kind, (0, 1, 3), [0], **options).fails()
        yield decode(kind, (4, 3), [1], **options).fails()
    masked = np.where(
        rng.random((9, 2, 5)) < [0.4, 0.4, 0.4, 0.4, 0], -np.inf, values(rng, (9, 2, 5))
    )
    options = {"sequence_length": i32([9, 9]), "beam_width": 4, "top_paths": 2}
    yield call("CTCBeamSearchDecoder", inputs=np.float32(masked), **options)
    yield call("CTCGreedyDecoder", inputs=np.zeros((3, 1, 4), "f"), sequence_length=i32([3]))
    yield decode("Greedy", (4, 1, 3), [4], blank_index=3).fails()
    yield decode("BeamSearch", (4, 1, 3), [4], beam_width=2, top_paths=3).fails()
    yield decode("BeamSearch", (4, 1, 3), [1], beam_width=9, top_paths=4).fails()


@cases
def loss(rng):
    def ctc(rows, lengths, dtype="float32", op="CTCLoss", **options):
        indices, labels = sparse(rows)
        return call(
            op,
            inputs=values(rng, (8, len(lengths), 4), dtype),
            labels_indices=indices,
            labels_values=labels,
            sequence_length=i32(lengths),
            **options,
        )

    for dtype, collapse, merge in itertools.product(("float32", "float64"), *[(False, True)] * 2):
        options = {"preprocess_collapse_repeated": collapse, "ctc_merge_repeated": merge}
        rows = [[0, 1, 1, 2], [2], [1, 0, 3, 3], [1, 1]]
        yield ctc(rows, [8, 1, 5, 2], dtype, **options).within(1e-5)
    yield ctc([[0, 1, 2], [1], [2]], [2, 0, 3], ignore_longer_outputs_than_inputs=True)
    yield ctc([[1, 3, 3], [2]], [8, 4], op="CTCLossV2")
    yield ctc([[0, 1, 2]], [2]).fails()
    yield ctc([[0, 3, 2]], [8]).fails()
    yield ctc([[-1]], [8]).fails()
    yield ctc([[0], []], [8, 8]).fails()
    yield ctc([[0], [1]], [8]).fails()
    yield ctc([[0]], [9]).fails()


@cases
def edit_distances(rng):
    def side(name, shape, dtype, share=0.6):
        indices = np.argwhere(rng.random(shape) < share * (rng.random((*shape[:-1], 1)) < 0.8))
        labels = values(rng, len(indices), dtype)
        parts = indices, labels // 4 if dtype[:3] == "int" else labels, i64(shape)
        return dict(zip((f"{name}_indices", f"{name}_values", f"{name}_shape"), parts))

    for dtype, normalize in itertools.product(("int32", "int64", "string", "bool"), (False, True)):
        for first, second in [((9, 12), (9, 8)), ((2, 4, 5), (3, 3, 6))]:
            sides = side("hypothesis", first, dtype) | side("truth", second, dtype)
            yield call("EditDistance", **sides, normalize=normalize)
    empty = side("hypothesis", (3, 2), "int32", 0)
    yield call("EditDistance", **empty, **side("truth", (3, 4), "int32"))
    yield call("EditDistance", **empty, **side("truth", (3, 4, 2), "int32")).fails()
