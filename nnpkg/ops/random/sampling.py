"""Gamma, Poisson, binomial and bounded normal values. They match TensorFlow's in distribution."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import (
    FLOAT,
    INDEX,
    REAL,
    Array,
    Shape,
    checked_shape,
    declarer,
    of_rank,
    require,
)
from ..state._variable import current

ops = nnpkg.Registry()
op = declarer(ops)

Generator = np.random.Generator
_SHAPE, _SEED = f"{INDEX} shape", f"{INDEX} seed"
_BOUNDED = f"{FLOAT} means, {FLOAT} stddevs, {FLOAT} minvals, {FLOAT} maxvals"
_TRIALS = f"{REAL} counts, {REAL} probs"
_PHILOX, _ANY_ALGORITHM = 1, 3
_STATE_SIZE = 3  # A generator's variable has the two halves of its counter, and then its key.
_BLOCKS_PER_VALUE = 256


def _sizes(shape: Array) -> Shape:
    return checked_shape(of_rank("shape", shape, 1))


def _generator(*seeds: Any) -> Generator:
    return np.random.default_rng([int(seed) % 2**64 for seed in seeds])


def _stateless(seed: Array) -> Generator:
    require(seed.shape == (2,), f"seed must have the shape [2], not {list(seed.shape)}")
    return _generator(*seed)


def _require_philox(algorithm: Array) -> None:
    known = algorithm.size == 1 and algorithm.item() in (_PHILOX, _ANY_ALGORITHM)
    require(known, "of the algorithms, it has only Philox, as TensorFlow has without XLA")


def _gamma(generator: Generator, shape: Shape, alpha: Array) -> Array:
    return np.asarray(generator.standard_gamma(np.where(alpha > 0, alpha, np.nan), shape))


def _poisson(generator: Generator, shape: Shape, rate: Array) -> Array:
    return np.asarray(generator.poisson(rate.astype(np.float64), shape))


def _binomial(generator: Generator, shape: Shape, counts: Array, probs: Array) -> Array:
    chances = np.clip(probs.astype(np.float64), 0, 1)
    return np.asarray(generator.binomial(counts.astype(np.int64).clip(0), chances, shape))


def _bounded_normal(generator: Generator, shape: Shape, *parameters: Array) -> Array:
    from scipy.stats import truncnorm

    mean, spread, low, high = (x.astype(np.float64) for x in parameters)
    require((spread > 0).all() and (low < high).all(), "it needs stddev > 0 and minval < maxval")
    bounds = (low - mean) / spread, (high - mean) / spread
    return np.asarray(truncnorm.rvs(*bounds, mean, spread, size=shape, random_state=generator))


class _Seeded:
    """A node with a generator of its own."""

    def __init__(self, *, seed: int, seed2: int) -> None:
        self.generator = _generator(seed, seed2) if seed or seed2 else np.random.default_rng()


def _declare(draw: Callable[[Generator, Shape, Array], Array], stateless: str, *names: str) -> None:
    class Seeded(_Seeded):
        def __call__(self, shape: Array, parameter: Array) -> Array:
            return draw(self.generator, checked_shape(_sizes(shape) + parameter.shape), parameter)

    for name in names:
        op(name, f"{_SHAPE}, {REAL}", REAL)(Seeded)

    @op(stateless, f"{_SHAPE}, {_SEED}, {REAL}", REAL)
    def from_seed(shape: Array, seed: Array, parameter: Array) -> Array:
        return draw(_stateless(seed), _sizes(shape), parameter)


_declare(_gamma, "StatelessRandomGammaV2", "RandomGamma")
_declare(_poisson, "StatelessRandomPoisson", "RandomPoisson", "RandomPoissonV2")


@op("StatelessRandomGammaV3", f"{_SHAPE}, uint64 key, uint64 counter, int32 alg, {FLOAT}", FLOAT)
def gamma_from_key(shape: Array, key: Array, counter: Array, alg: Array, alpha: Array) -> Array:
    _require_philox(alg)
    require((key.shape, counter.shape) == ((1,), (2,)), "key must be [1], and counter [2]")
    return _gamma(_generator(*key, *counter), _sizes(shape), alpha)


@op("StatelessRandomBinomial", f"{_SHAPE}, {_SEED}, {_TRIALS}", REAL)
def binomial(shape: Array, seed: Array, counts: Array, probs: Array) -> Array:
    return _binomial(_stateless(seed), _sizes(shape), counts, probs)


@op("ParameterizedTruncatedNormal", f"{_SHAPE}, {_BOUNDED}", FLOAT, needs=["scipy"])
class BoundedNormal(_Seeded):
    def __call__(self, shape: Array, *parameters: Array) -> Array:
        require(sizes := _sizes(shape), "shape must not be empty")
        by_batch = [-1] + [1] * (len(sizes) - 1)
        batched = (of_rank("a parameter", x, 0, 1).reshape(by_batch) for x in parameters)
        return _bounded_normal(self.generator, sizes, *batched)


@op("StatelessParameterizedTruncatedNormal", f"{_SHAPE}, {_SEED}, {_BOUNDED}", needs=["scipy"])
def bounded_normal(shape: Array, seed: Array, *parameters: Array) -> Array:
    return _bounded_normal(_stateless(seed), _sizes(shape), *parameters)


def _advance(variable: object, algorithm: Array, blocks: int) -> Array:
    """Returns the state of a `tf.random.Generator`, and moves its counter on."""
    _require_philox(algorithm)
    state = current(variable, np.dtype(np.int64))
    require(state.ndim == 1 and len(state) >= _STATE_SIZE, "the state must be 3 numbers or more")
    before, counter = state[:_STATE_SIZE].copy(), state[:2].view(np.uint64)
    low, high = counter.tolist()
    carry, low = divmod(low + blocks % 2**64, 2**64)
    counter[:] = np.array([low, (high + carry) % 2**64], np.uint64)
    return before


@op("RngReadAndSkip", "resource state, int32 alg, uint64 delta", "int64", shape=lambda *_: (3,))
def read_and_skip(variable: object, alg: Array, delta: Array) -> Array:
    return _advance(variable, alg, of_rank("delta", delta, 0).item() * _BLOCKS_PER_VALUE)


@op("RngSkip", "resource state, int64 algorithm, int64 delta", "")
def skip(variable: object, algorithm: Array, delta: Array) -> None:
    read_and_skip(variable, algorithm, delta)


@op("StatefulRandomBinomial", f"resource state, int64 algorithm, {_SHAPE}, {_TRIALS}", REAL)
def binomial_from_state(
    variable: object, algorithm: Array, shape: Array, counts: Array, probs: Array
) -> Array:
    sizes, batches = _sizes(shape), np.broadcast(counts, probs).size
    # So that later ops give TensorFlow's values, the state moves as far as it does there.
    blocks = 50 * (math.prod(sizes) + 3 * batches) * _BLOCKS_PER_VALUE
    state = _advance(variable, algorithm, blocks)
    return _binomial(_generator(*state), sizes, counts, probs)
