import numpy as np

from oracle.calls import call, cases, strings, values

i32, i64, FLOW = np.int32, np.int64, np.float32(0)


class Array:
    def __init__(self, size, dtype="float32", **attributes):
        self.dtype = dtype
        self.handle = call("TensorArrayV3", size=i32(size), dtype=dtype, **attributes)[0]

    def use(self, op, *earlier, **arguments):
        if op in ("Read", "Gather", "Concat"):
            arguments = {"dtype": self.dtype, **arguments}
        made = call(f"TensorArray{op}V3", handle=self.handle, flow_in=FLOW, **arguments)
        return made.after(*earlier)

    def write(self, index, value):
        return self.use("Write", index=i32(index), value=value)


@cases
def tensor_arrays(rng):
    for dtype in ("float32", "int64", "string"):
        a, x = Array(3, dtype), values(rng, (3, 2), dtype)
        scattered = a.use("Scatter", indices=i32([2, 0, 1]), value=x)
        yield a.use("Read", a.write(1, x), index=i32(1))
        yield a.use("Gather", scattered, indices=i32([1, 2]))
        yield a.use("Concat", scattered)
        yield a.use("Concat", a.use("Split", value=x, lengths=i64([2, 0, 1])))
        yield a.use(
            "Gather", a.use("Scatter", indices=i32([1, 0, 2]), value=x[:, 0]), indices=i32([0])
        )
    x = values(rng, (2,))
    a, growing = Array(2), Array(0, dynamic_size=True, element_shape=[2])
    first = a.use("Read", a.write(0, x), index=i32(0))
    yield growing.use("Size", growing.write(4, x))
    yield growing.use("Gather", growing.write(2, x), indices=i32([0, 2]))
    yield growing.use("Gather", indices=i32([]), element_shape=[2])
    yield growing.use("Concat", element_shape_except0=[3])
    yield a.use("Gather", indices=i32([1]), element_shape=[3])
    same = Array(2, identical_element_shapes=True, clear_after_read=False)
    yield same.use("Gather", same.write(0, x), indices=i32([0, 1, 0]))
    yield a.use("Read", first, index=i32(0)).fails()
    yield a.use("Read", index=i32(0)).fails()
    yield a.use("Read", a.write(0, x), index=i32(0), dtype="int32").fails()
    yield a.use("Size", a.write(2, x)).fails()
    yield a.use("Size", a.write(0, x), a.write(0, x)).fails()
    yield a.use("Size", a.write(0, i32(1))).fails()
    yield a.use("Split", value=x, lengths=i64([2, 1])).fails()
    yield a.use("Concat", a.write(0, x[0]), a.write(1, x[1])).fails()
    yield growing.write(0, x[:1]).fails()
    yield same.use("Size", same.write(0, x), same.write(1, x[:1])).fails()
    yield Array(-1).use("Size").fails()
    closed = call("TensorArrayCloseV3", handle=a.handle)
    yield a.use("Size", closed).fails()
    yield growing.use("Size", closed)
    gradient = Array(0)
    gradient.handle = a.use("Grad", a.write(0, x), a.write(1, x), source="loss")[0]
    twice = gradient.write(0, x), gradient.write(0, values(rng, (2,)))
    yield gradient.use("Gather", *twice, indices=i32([0, 1]))


@cases
def stacks(rng):
    for dtype in ("float32", "string"):
        stack = call("StackV2", max_size=i32(2), elem_type=dtype)[0]
        pushes = [call("StackPushV2", handle=stack, elem=values(rng, n, dtype)) for n in (1, 2, 3)]
        pops = [call("StackPopV2", handle=stack, elem_type=dtype) for _ in range(3)]
        yield pushes[0]
        yield pops[0].after(*pushes[:2])
        yield pops[1].after(*pushes[:2], pops[0])
    closed = call("StackCloseV2", handle=stack)
    yield call("Print", input=i32(1), data=[i32(2)]).after(pushes[0], closed)
    yield pops[0].fails()
    yield pushes[2].after(*pushes[:2]).fails()
    yield pops[0].after(pushes[0], closed).fails()


@cases
def maps_and_optionals(rng):
    def use(op, handle, **arguments):
        return call(f"TensorMap{op}", input_handle=handle[0], **arguments)

    empty, x, floats = call("EmptyTensorMap"), values(rng, (2, 3)), {"value_dtype": "float32"}
    for key, other in [(i32(1), i32(2)), (strings(["a", "b"]), strings(["a", "c"]))]:
        one = use("Insert", empty, key=key, value=x)
        two = use("Insert", one, key=other, value=x[0])
        erased = use("Erase", two, key=key, **floats)
        yield use("Lookup", two, key=key, **floats)
        yield use("Lookup", use("Insert", one, key=key, value=-x), key=key, **floats)
        yield use("Size", two).after(erased)
        yield use("HasKey", erased, key=key)
        yield use("HasKey", erased, key=other)
        yield use("StackKeys", erased, key_dtype="int32" if key.dtype == i32 else "string")
        yield use("Lookup", one, key=other, **floats).fails()
        yield use("Size", use("Erase", empty, key=key, **floats)).fails()
    yield use("StackKeys", empty, key_dtype="int32").fails()
    for optional in (call("OptionalFromValue", components=[x]), call("OptionalNone")):
        yield call("OptionalHasValue", optional=optional[0])
        types = {"output_types": ["float32"], "output_shapes": [None]}
        got = call("OptionalGetValue", optional=optional[0], **types)
        yield got.fails() if optional.op == "OptionalNone" else got
