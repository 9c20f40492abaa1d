import numpy as np

from oracle.calls import COMPLEXES, call, cases, strings, values

i32, i64, f32 = np.int32, np.int64, np.float32


class Variable:
    def __init__(self, value, name="v", **attributes):
        self.dtype = "string" if value.dtype.kind == "O" else value.dtype.name
        made = call("VarHandleOp", dtype=self.dtype, shape=None, shared_name=name, **attributes)
        self.handle = made[0]
        self.set = self.use("AssignVariableOp", value=value)

    def use(self, op, **arguments):
        return call(op, resource=self.handle, **arguments)

    def read(self, *earlier, op="ReadVariableOp", **arguments):
        return self.use(op, **{"dtype": self.dtype, **arguments}).after(self.set, *earlier)


@cases
def reading_and_writing(rng):
    for dtype in ("float32", "float16", "int64", "uint8", "complex64", "bool", "string"):
        for shape in ((), (2, 3), (0, 2)):
            v = Variable(values(rng, shape, dtype))
            yield v.read()
            for op in ("AssignAddVariableOp", "AssignSubVariableOp") * (dtype[0] not in "bs"):
                yield v.read(v.use(op, value=values(rng, shape, dtype)))
    v, other = Variable(values(rng, (2, 3))), values(rng, (4,))
    yield v.read(v.use("AssignVariableOp", value=other))
    yield v.read(Variable(other).set)
    yield v.read(v.use("DisableCopyOnRead"))
    yield v.read(Variable(other, "w").set)
    yield v.read(Variable(other, container="c").set)
    anonymous = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"
    yield Variable(f32(1), anonymous).read(Variable(other, anonymous).set)
    yield call("VariableShape", input=v.handle).after(v.set)
    yield call("VariableShape", input=v.handle, out_type="int64").after(v.set)
    yield v.use("VarIsInitializedOp").after(v.use("DestroyResourceOp"))
    yield v.use("VarIsInitializedOp").after(v.set)
    before = v.use("VarIsInitializedOp")  # The second run finds it set.
    yield call("Print", input=before[0], data=[other]).after(before, v.set)
    yield v.read(v.use("DestroyResourceOp")).fails()
    yield v.use("DestroyResourceOp", ignore_lookup_error=False).fails()
    yield v.read(v.use("AssignVariableOp", value=other, validate_shape=True)).fails()
    yield v.read(Variable(i32(1)).set).fails()
    yield v.read(v.use("AssignAddVariableOp", value=f32(1))).fails()
    yield Variable(i32(1)).use("ReadVariableOp", dtype="int32").after(v.set).fails()
    counter = Variable(i32(3))
    count = counter.use("ResourceCountUpTo", limit=4, T="int32").after(counter.set)
    yield count
    yield counter.read(count)
    yield counter.use("ResourceCountUpTo", limit=4, T="int32").after(count).fails()
    listed = call("TensorListFromTensor", tensor=other, element_shape=i32(-1))[0]
    handle = call("VarHandleOp", dtype="variant", shape=[], shared_name="list")[0]
    kept = call("AssignVariableOp", resource=handle, value=listed)
    read = call("ReadVariableOp", resource=handle, dtype="variant").after(kept)
    yield call("TensorListLength", input_handle=read[0])


@cases
def gathering(rng):
    for dtype in ("float32", "string", "int64"):
        v = Variable(values(rng, (2, 3, 2), dtype))
        for indices in (i32(1), i64([[1, 0, 1]]), i32([])):
            yield v.read(op="ResourceGather", indices=indices)
        yield v.read(op="ResourceGather", indices=i32([[2, 0], [1, 1]]), batch_dims=1)
        yield v.read(op="ResourceGather", indices=i32([[1, 0, 1], [0, 0, 1]]), batch_dims=2)
        yield v.read(op="ResourceGatherNd", indices=i64([[1, 2], [0, 0]]))
        yield Variable(values(rng, 3, dtype)).read(op="ResourceGather", indices=i32(2))
    yield v.read(op="ResourceGather", indices=i32([2])).fails()
    yield v.read(op="ResourceGather", indices=i32([-1])).fails()
    yield v.read(op="ResourceGatherNd", indices=i32([[0, 3]])).fails()
    yield Variable(f32(1)).read(op="ResourceGather", indices=i32(0)).fails()


@cases
def scattering(rng):
    rows, places = i32([[3, 0], [3, 1]]), i64([[1, 0], [3, 1], [1, 0]])
    for name in ("Update", "Add", "Sub", "Mul", "Div", "Min", "Max"):
        extra = {"Update": ("string", "bool"), "Add": COMPLEXES}.get(name, ())
        for dtype in ("float32", "float64", "int32", *extra):
            start = values(rng, (4, 2, 2), dtype)
            v = Variable(start * 7 if dtype == "int32" else start)
            updates = values(rng, (2, 2, 2, 2), dtype)
            updates = np.where(updates == 0, i32(2), updates) if dtype == "int32" else updates
            for at, new in [(rows, updates), (i64([1]), updates[0, 0, 0, 0, ...])]:
                yield v.read(v.use(f"ResourceScatter{name}", indices=at, updates=new))
            if name not in ("Mul", "Div"):
                new = updates.reshape(8, 2)[:3]
                yield v.read(
                    call(f"ResourceScatterNd{name}", ref=v.handle, indices=places, updates=new)
                )
    v = Variable(values(rng, (4, 2), "int32"))
    yield v.read(v.use("ResourceScatterAdd", indices=i32([]), updates=i32([]).reshape(0, 2)))
    yield v.read(v.use("ResourceScatterAdd", indices=i32([4]), updates=i32(1))).fails()
    yield v.read(v.use("ResourceScatterAdd", indices=i32([1]), updates=i32([1]))).fails()
    yield v.read(v.use("ResourceScatterDiv", indices=i32([1]), updates=i32(0))).fails()
    outside = {"ref": v.handle, "indices": i32([[4, 0], [1, 1]]), "updates": i32([5, 6])}
    yield v.read(call("ResourceScatterNdAdd", **outside)).fails()
    yield v.read(call("ResourceScatterNdAdd", **outside, bad_indices_policy="IGNORE"))
    for value, masks in [(i32([[1], [2]]), {}), (i32([8, 9]), {"shrink_axis_mask": 2})]:
        bounds = {"begin": i32([3, 1]), "end": i32([0, 2]), "strides": i32([-2, 1])}
        yield v.read(
            call("ResourceStridedSliceAssign", ref=v.handle, value=value, **bounds, **masks)
        )


# The inputs of each optimizer's dense op. Those before the semicolon are variables.
OPTIMIZERS = {
    "GradientDescent": "var; alpha delta",
    "ProximalGradientDescent": "var; alpha l1 l2 delta",
    "Momentum": "var accum; lr grad momentum",
    "KerasMomentum": "var accum; lr grad momentum",
    "Adagrad": "var accum; lr grad",
    "AdagradV2": "var accum; lr epsilon grad",
    "ProximalAdagrad": "var accum; lr l1 l2 grad",
    "AdagradDA": "var gradient_accumulator gradient_squared_accumulator; grad lr l1 l2 global_step",
    "Adadelta": "var accum accum_update; lr rho epsilon grad",
    "RMSProp": "var ms mom; lr rho momentum epsilon grad",
    "CenteredRMSProp": "var mg ms mom; lr rho momentum epsilon grad",
    "Adam": "var m v; beta1_power beta2_power lr beta1 beta2 epsilon grad",
    "AdamWithAmsgrad": "var m v vhat; beta1_power beta2_power lr beta1 beta2 epsilon grad",
    "AdaMax": "var m v; beta1_power lr beta1 beta2 epsilon grad",
    "AddSign": "var m; lr alpha sign_decay beta grad",
    "PowerSign": "var m; lr logbase sign_decay beta grad",
    "Ftrl": "var accum linear; grad lr l1 l2 lr_power",
    "FtrlV2": "var accum linear; grad lr l1 l2 l2_shrinkage lr_power",
}
DENSE_ONLY = ("GradientDescent", "Adam", "AdamWithAmsgrad", "AdaMax", "AddSign", "PowerSign")
FLAGS = {
    "use_nesterov": (True, "Momentum KerasMomentum Adam"),
    "update_slots": (False, "Adagrad AdagradV2"),
    "multiply_linear_by_lr": (True, "Ftrl FtrlV2"),
}


def step(rng, name, dtype="float32", shape=(4, 3), **changes):
    """One step, and then all of the optimizer's variables."""
    slots, others = (part.split() for part in OPTIMIZERS[name].split(";"))
    spans = {key: (-0.5, 0.5) if key in ("var", "mg") else (1, 2) for key in slots}
    state = {k: Variable(np.asarray(rng.uniform(*spans[k], shape), dtype), k) for k in slots}
    given = {key: np.array(rng.uniform(0.1, 0.6), dtype) for key in others}
    for key in others:
        if key in ("grad", "delta"):
            del given[key]
            sparse = "indices" in changes
            rows = (len(changes["indices"]), *shape[1:]) if sparse else shape
            given["grad" if sparse else key] = values(rng, rows, dtype)
        elif key in ("lr_power", "global_step"):
            given[key] = np.asarray(-given[key]) if key == "lr_power" else i64(3)
    op = f"Resource{'Sparse' * ('indices' in changes)}Apply{name}"
    applied = call(op, **{key: v.handle for key, v in state.items()}, **given | changes)
    applied = applied.after(*(v.set for v in state.values()))
    held = call("OptionalFromValue", components=[v.read(applied)[0] for v in state.values()])
    types = {"output_types": [dtype] * len(state), "output_shapes": [None] * len(state)}
    return call("OptionalGetValue", optional=held[0], **types)


@cases
def optimizers(rng):
    for name in OPTIMIZERS:
        flags = [{key: value} for key, (value, names) in FLAGS.items() if name in names.split()]
        for flag in ({}, *flags):
            yield step(rng, name, **flag)
            yield step(rng, name, "float64", (), **flag)
            if name not in DENSE_ONLY:
                yield step(rng, name, indices=i32([2, 0, 2, 3, 2]), **flag)
                yield step(rng, name, "float64", (4,), indices=i64([3, 1]), **flag)
    yield step(rng, "Adam", "float16").within(1e-2)
    yield step(rng, "Momentum", "complex64")
    yield step(rng, "Adagrad", indices=i32([]))
    yield step(rng, "Ftrl", l1=f32(0), lr_power=f32(-0.5))
    yield step(rng, "Adagrad", indices=i32([4])).fails()
    yield step(rng, "Adagrad", lr=f32([1, 2])).fails()
    yield step(rng, "Adagrad", grad=f32([1, 2, 3])).fails()
    yield step(rng, "Ftrl", lr_power=f32(1))
    yield step(rng, "ProximalAdagrad", l1=f32(-1)).fails()


@cases
def debugging(rng):
    x = values(rng, (2, 3))
    data = [strings("too large"), x]
    printed = call("Print", input=x, data=data, message="x is ", first_n=1)
    passed = call("Assert", condition=np.True_, data=data)
    yield printed.after(passed, call("NoOp"), call("PrintV2", input=strings("text")))
    yield printed.after(call("Assert", condition=np.False_, data=data)).fails()
    yield printed.after(call("PrintV2", input=strings(["a", "b"]))).fails()

    def is_later(ours, theirs):
        assert ours[0].dtype == theirs[0].dtype and 0 < ours[0] - theirs[0] + 60 < 1e8

    yield call("Timestamp").judged_by(is_later)
