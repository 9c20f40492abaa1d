import nnpkg

ops = nnpkg.Registry()


@ops.op("FillFrom", version=1, schema="(float32 x, *, int idx, float val) -> (float32)")
def fill_from(x, *, idx, val):
    y = x.copy()
    y.flat[idx:] = val
    return y
