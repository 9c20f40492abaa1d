import numpy as np

from oracle.calls import FLOATS, INDICES, call, cases, values
from oracle.cases.variables import Variable

i32, i64, u64, f32 = np.int32, np.int64, np.uint64, np.float32
SEEDS = {"seed": 87654321, "seed2": -3}
# The counter is about to carry into its high half.
KEY = {"key": u64([0xFEDCBA9876543210]), "counter": u64([2**64 - 2, 7]), "alg": i32(1)}
SHAPES = (i32([]), i64([3, 0]), i32([7]), i64([9, 31]))


def three_forms(stateful, stateless, **arguments):
    if stateful:
        yield call(stateful, **arguments, **SEEDS)
    yield call(stateless, **arguments, seed=i32([-5, 8]))
    yield call(f"{stateless}V2", **arguments, **KEY)


@cases
def same_numbers(rng):
    for shape in SHAPES:
        for dtype in FLOATS:
            given = {"shape": shape, "dtype": dtype}
            for case in three_forms("RandomUniform", "StatelessRandomUniform", **given):
                yield case.within(0)
            # These go through the C library's logarithm and sine.
            yield from three_forms("RandomStandardNormal", "StatelessRandomNormal", **given)
            yield from three_forms("TruncatedNormal", "StatelessTruncatedNormal", **given)
        for dtype in INDICES:
            for low, high in [(-3, 10), (np.iinfo(dtype).min, np.iinfo(dtype).max)]:
                bounds = {"minval": np.array(low, dtype), "maxval": np.array(high, dtype)}
                names = "RandomUniformInt", "StatelessRandomUniformInt"
                yield from three_forms(*names, shape=shape, **bounds)
    for dtype in (*INDICES, "uint32", "uint64"):
        yield from three_forms(None, "StatelessRandomUniformFullInt", shape=i32([5]), dtype=dtype)
    floats = {"shape": i32([3]), "dtype": "float32"}
    yield call("RandomUniform", **floats, seed=0, seed2=1)
    yield call("StatelessRandomUniformV2", **floats, **KEY | {"alg": i32(3)})
    yield call("StatelessRandomUniformV2", **floats, **KEY | {"alg": i32(2)}).fails()
    yield call("StatelessRandomUniformV2", **floats, **KEY | {"key": u64([1, 2])}).fails()
    yield call("StatelessRandomUniform", **floats, seed=i32([1, 2, 3])).fails()
    yield call("RandomUniform", shape=i32([-1]), dtype="float32").fails()
    yield call("RandomUniform", shape=i32([[1]]), dtype="float32").fails()
    yield call("RandomUniformInt", shape=i32([1]), minval=i32(2), maxval=i32(2)).fails()
    yield call("RandomUniformInt", shape=i32([0]), minval=i32(2), maxval=i32(2))
    yield call("StatelessRandomGetAlg")
    for seed in (i32([-1, 2]), i64([1 << 40, -7])):
        yield call("StatelessRandomGetKeyCounter", seed=seed)
        yield call("StatelessRandomGetKeyCounterAlg", seed=seed)


@cases
def choosing(rng):
    for at, dtype in enumerate(FLOATS):
        for shape, samples in [((3, 6), 5), ((1, 64), 1), ((0, 2), 3), ((2, 1), 0)]:
            logits = values(rng, shape, dtype)
            logits[:, 1:2], logits[:, 3:4] = -np.inf, np.nan
            given = {"logits": logits, "num_samples": i32(samples), "output_dtype": INDICES[at % 2]}
            yield call("Multinomial", **given, **SEEDS)
            yield call("StatelessMultinomial", **given, seed=i64([1, 2]))
    yield call("Multinomial", logits=f32([[-np.inf, -np.inf]]), num_samples=i32(1), **SEEDS)
    yield call("Multinomial", logits=f32([[]]), num_samples=i32(1)).fails()
    yield call("Multinomial", logits=f32([1]), num_samples=i32(1)).fails()
    yield call("Multinomial", logits=f32([[1]]), num_samples=i32(-1)).fails()
    for dtype in ("float32", "uint8", "string"):
        for shape in ((), (1, 4), (5,), (18,), (6, 2, 2), (3, 0)):
            yield call("RandomShuffle", value=values(rng, shape, dtype), **SEEDS)
            yield call("StatelessShuffle", value=values(rng, shape, dtype), **KEY)


@cases
def generators(rng):
    state = Variable(i64([-300, 4, 99]))
    moved = state.use("RngReadAndSkip", alg=i32(1), delta=u64(5)).after(state.set)
    yield moved
    yield state.read(moved)
    yield state.read(state.use("RngSkip", algorithm=i64(1), delta=i64(1)))
    trials = {"shape": i32([3, 2]), "counts": f32([5, 9]), "probs": f32(0.5)}
    # Until something else has written the variable, TensorFlow's op loses its change to it.
    yield state.read(moved, state.use("StatefulRandomBinomial", algorithm=i64(1), **trials))
    short = Variable(i64([1, 2]))
    yield short.use("RngReadAndSkip", alg=i32(1), delta=u64(5)).after(short.set).fails()


def alike(axis):
    """For each set of parameters, the samples along `axis` must have the same distribution."""

    def compare(ours, theirs):
        from scipy.stats import ks_2samp

        assert (ours[0].shape, ours[0].dtype) == (theirs[0].shape, theirs[0].dtype)
        assert ks_2samp(ours[0].astype(float), theirs[0].astype(float), axis=axis)[0].max() < 0.06

    return compare


@cases
def same_distributions(rng):
    rates, count, seed = f32([0.3, 1, 4, 50]), i32([4000]), i32([1, 2])
    both = {"shape": i32([4000, 4])}
    trials = {**both, "counts": f32([1, 10, 100, 7]), "probs": f32([0.5, 0.9, 0.3, 0])}
    bounds = {"means": rates, "minvals": f32([0, -1, 5, 0]), "maxvals": f32([1, 9, 7, 49])}
    state = Variable(i64([1, 2, 3]))
    for case in (
        call("RandomGamma", shape=count, alpha=rates, **SEEDS),
        call("StatelessRandomGammaV2", **both, seed=seed, alpha=rates.astype("float64")),
        call("StatelessRandomGammaV3", **both, **KEY, alpha=rates),
        call("RandomPoisson", shape=count, rate=rates, **SEEDS),
        call("RandomPoissonV2", shape=count, rate=rates, dtype="int32", **SEEDS),
        call("StatelessRandomPoisson", **both, seed=seed, lam=rates, dtype="float32"),
        call("StatelessRandomBinomial", **trials, seed=seed),
        state.use("StatefulRandomBinomial", algorithm=i64(1), **trials).after(state.set),
        call("StatelessParameterizedTruncatedNormal", **both, seed=seed, stddevs=f32(2), **bounds),
    ):
        yield case.judged_by(alike(0))
    by_row = {"shape": i32([4, 4000]), "stdevs": f32(2), **bounds, **SEEDS}
    yield call("ParameterizedTruncatedNormal", **by_row).judged_by(alike(1))
    yield call("StatelessRandomGammaV2", shape=i32([3]), seed=seed, alpha=rates).fails()


@cases
def crops(rng):
    def crop(size=(40, 50, 3), boxes=(((0.1, 0.2, 0.7, 0.9),),), share=0.1, **options):
        given = {"image_size": np.array(size), "bounding_boxes": f32(boxes), **options}
        seed = i32(rng.integers(0, 999, 2))
        yield call("SampleDistortedBoundingBox", **given, min_object_covered=share, **SEEDS)
        given["min_object_covered"] = f32(share)
        yield call("SampleDistortedBoundingBoxV2", **given, **SEEDS)
        yield call("StatelessSampleDistortedBoundingBox", **given, seed=seed)

    for at in range(20):
        size = i32([*rng.integers(1, 30 * (at + 1), 2), 3])
        boxes = np.sort(rng.random((1, 3, 2, 2)), 2).reshape(1, 3, 4)
        ratios, areas = sorted(rng.uniform(0.3, 3, 2)), sorted(rng.uniform(0.05, 1, 2))
        yield from crop(size, boxes, rng.random(), aspect_ratio_range=ratios, area_range=areas)
    yield from crop()
    yield from crop(share=1.0, area_range=[0.01, 0.02], max_attempts=3)
    yield from crop(boxes=np.zeros((1, 0, 4)), use_image_if_no_bounding_boxes=True)
    for bad in (
        {"boxes": np.zeros((1, 0, 4))}, {"boxes": [[[0, 0, 1, 2]]]}, {"boxes": [[0, 0, 1, 1]]},
        {"size": (4, 4)}, {"size": (-1, 4, 3)}, {"share": -1.0}, {"area_range": [0.5, 2.0]},
    ):  # fmt: skip
        yield from (case.fails() for case in crop(**bad))
