import numpy as np

from oracle.calls import call, cases, values

DTYPES = ("float32", "float16", "float64", "int32", "int64", "uint8", "bool", "complex64", "string")
i32, i64, UNKNOWN = np.int32, np.int64, np.int32(-1)


def reserve(size, shape=UNKNOWN, dtype="float32"):
    return call(
        "TensorListReserve", element_shape=i32(shape), num_elements=i32(size), element_dtype=dtype
    )[0]


def from_tensor(x, shape=UNKNOWN):
    return call("TensorListFromTensor", tensor=x, element_shape=i32(shape))[0]


def set_item(handle, index, item, **attributes):
    return call(
        "TensorListSetItem", input_handle=handle, index=i32(index), item=item, **attributes
    )[0]


def read(op, handle, shape=UNKNOWN, dtype="float32", **rest):
    return call(op, input_handle=handle, element_shape=i32(shape), element_dtype=dtype, **rest)


def stack(handle, shape=UNKNOWN, dtype="float32", **rest):
    return read("TensorListStack", handle, shape, dtype, **rest)


def get(handle, index, shape=UNKNOWN, dtype="float32"):
    return read("TensorListGetItem", handle, shape, dtype, index=i32(index))


def length(handle):
    return call("TensorListLength", input_handle=handle)


@cases
def writing_and_reading(rng):
    for dtype in DTYPES:
        for shape in ((), (2, 3), (0, 2)):
            made = set_item(reserve(3, dtype=dtype), 1, values(rng, shape, dtype))
            yield stack(made, dtype=dtype)
            yield get(made, 1, dtype=dtype)
            yield get(made, 2, dtype=dtype)
            yield stack(from_tensor(values(rng, (3, *shape), dtype)), dtype=dtype)
    x = values(rng, (2,))
    yield stack(reserve(2, [-1, 3]), [2, -1])
    yield stack(reserve(0, [2]))
    yield stack(reserve(2, [2]), num_elements=2)
    yield stack(set_item(reserve(1), 3, x, resize_if_index_out_of_bounds=True))
    yield get(set_item(set_item(reserve(2), 0, x), 1, values(rng, (5,))), 1)
    yield stack(reserve(2, [2]), num_elements=3).fails()
    yield stack(reserve(0, [-1])).fails()
    yield stack(reserve(2)).fails()
    yield stack(reserve(2, [2]), [3]).fails()
    yield stack(set_item(set_item(reserve(2), 0, x), 1, values(rng, (5,)))).fails()
    yield length(set_item(reserve(1), 1, x)).fails()
    yield length(set_item(reserve(1, [3]), 0, x)).fails()
    yield length(reserve(-1)).fails()
    yield length(reserve(1, -2)).fails()
    yield length(from_tensor(np.float32(1))).fails()
    yield length(from_tensor(x, [1])).fails()
    yield get(reserve(2, [1]), 2).fails()


@cases
def lists_are_values(rng):
    """Random histories, in which an old list is often written to again."""
    for _ in range(20):
        history = [(from_tensor(values(rng, (3, 2)), [2]), 3)]
        for _ in range(25):
            handle, size = history[rng.integers(len(history)) if rng.random() < 0.3 else -1]
            item, action = values(rng, (2,)), rng.integers(5) if size else 0
            if action == 0:
                made = call("TensorListPushBack", input_handle=handle, tensor=item)[0], size + 1
            elif action == 1:
                made = read("TensorListPopBack", handle)[0], size - 1
            elif action == 2:
                size = rng.integers(6)
                made = call("TensorListResize", input_handle=handle, size=i32(size))[0], size
            else:
                made = set_item(handle, rng.integers(size), item), size
            history.append(made)
        every = [handle.call for handle, _ in history]
        yield stack(history[rng.integers(len(history))][0]).after(*every)


@cases
def pushing_and_popping(rng):
    def empty(most, dtype="float32"):
        return call(
            "EmptyTensorList",
            element_shape=UNKNOWN,
            max_num_elements=i32(most),
            element_dtype=dtype,
        )[0]

    def push(handle, item):
        return call("TensorListPushBack", input_handle=handle, tensor=item)[0]

    x = values(rng, (2, 2))
    yield stack(push(push(empty(2), x), -x))
    yield stack(push(empty(-1), read("TensorListPopBack", push(empty(-1), x))[1]))
    yield stack(push(empty(-1), read("TensorListPopBack", reserve(1), [3])[1]))
    nested = push(empty(-1, "variant"), from_tensor(x))
    yield stack(read("TensorListPopBack", nested, dtype="variant")[1])
    lists = stack(push(nested, empty(-1)), [], "variant")[0]
    longer = call("TensorListPushBackBatch", input_handles=lists, tensor=-x)[0]
    for row in (0, 1):
        yield stack(call("GatherV2", params=longer, indices=i32(row), axis=i32(0))[0])
    uneven = call("TensorListPushBackBatch", input_handles=lists, tensor=x[:1])[0]
    yield call("Shape", input=uneven).fails()
    yield length(push(push(empty(1), x), x)).fails()
    yield length(read("TensorListPopBack", empty(-1))[0]).fails()
    yield length(call("TensorListResize", input_handle=empty(-1), size=i32(-1))[0]).fails()
    for shape in (UNKNOWN, [], [-1, 3]):
        for dtype in ("int32", "int64"):
            yield call("TensorListElementShape", input_handle=reserve(1, shape), shape_type=dtype)


@cases
def scattering_and_gathering(rng):
    def scatter(x, indices, size):
        given = {"tensor": x, "indices": i32(indices), "element_shape": UNKNOWN}
        return call("TensorListScatterV2", **given, num_elements=i32(size))[0]

    for dtype in ("float32", "string"):
        x = values(rng, (3, 2), dtype)
        yield stack(scatter(x, [1, 0, 2], -1), dtype=dtype)
        yield stack(scatter(x, [1, 0, 1], 4), dtype=dtype)
        yield read("TensorListGather", scatter(x, [4, 0, 2], 5), dtype=dtype, indices=i32([1, 4]))
    x = values(rng, (2, 2))
    yield stack(call("TensorListScatter", tensor=x, indices=i32([2, 0]), element_shape=i32([2]))[0])
    # Without a gap, which TensorFlow would fill with an empty tensor that it cannot stack.
    into = {"input_handle": from_tensor(-x), "tensor": x, "indices": i32([2, 0])}
    yield stack(call("TensorListScatterIntoExistingList", **into)[0])
    yield read("TensorListGather", from_tensor(x), [2], indices=i32([]))
    yield read("TensorListGather", from_tensor(x), indices=i32([])).fails()
    yield read("TensorListGather", from_tensor(x, [2]), indices=i32([2])).fails()
    yield length(scatter(x, [0, 2], 2)).fails()
    yield length(scatter(x, [0, -1], -1)).fails()
    yield length(scatter(x, [0], -1)).fails()


@cases
def splitting_and_joining(rng):
    def split(x, lengths):
        return call("TensorListSplit", tensor=x, element_shape=i32([-1, 2]), lengths=i64(lengths))[
            0
        ]

    def concat(handle, leading=(), dtype="float32"):
        return read("TensorListConcatV2", handle, dtype=dtype, leading_dims=i64(leading))

    for dtype in ("float32", "int64", "string"):
        yield concat(split(values(rng, (5, 2), dtype), [2, 0, 3]), dtype=dtype)
    x = values(rng, (3, 2))
    yield call("TensorListConcat", input_handle=split(x, [1, 2]), element_dtype="float32")
    yield concat(set_item(reserve(3), 1, x))
    yield concat(set_item(reserve(3), 1, x), [1, 9, 2])
    yield concat(reserve(0, [-1, 2]))
    yield concat(reserve(2, [-1, 2])).fails()
    yield concat(from_tensor(values(rng, (3,)))).fails()
    yield length(split(x, [1, 1])).fails()
    yield length(split(x, [4, -1])).fails()
    both = {"input_a": from_tensor(x), "input_b": set_item(reserve(2), 1, x[0])}
    yield stack(call("TensorListConcatLists", **both, element_dtype="float32")[0])


@cases
def gradients_of_lists(rng):
    for dtype in ("float32", "float64"):
        full = from_tensor(values(rng, (3, 2), dtype))
        sparse = set_item(reserve(3, dtype=dtype), 1, values(rng, (2,), dtype))
        yield stack(call("ZerosLike", x=full)[0], dtype=dtype)
        yield stack(call("AddN", inputs=[sparse, full, full])[0], dtype=dtype)
    yield length(call("AddN", inputs=[reserve(1), reserve(2)])[0]).fails()
