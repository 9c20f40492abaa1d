"""The steps of TensorFlow's optimizers, for a whole variable or for some of its rows.

A rule has its op's inputs in their order: the variables, which it changes in place, and then
scalars and `grad`.
"""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

import nnpkg

from .._tensorflow import COMPLEX, FLOAT, INDEX, Array, declarer, of_rank, require
from ..scatter._indices import in_range
from ._resources import require_dtype
from ._variable import current

ops = nnpkg.Registry()
op = declarer(ops)

A = Array
Rule = Callable[..., None]


def _shrunk(x: A, by: A) -> A:
    """Moved towards 0, and no further."""
    return np.asarray(np.sign(x) * np.maximum(np.abs(x) - by, 0))


def _gradient_descent(var: A, lr: A, grad: A) -> None:
    var -= lr * grad


def _proximal_descent(var: A, lr: A, l1: A, l2: A, grad: A) -> None:
    var[...] = _shrunk(var - lr * grad, lr * np.maximum(l1, 0)) / (1 + lr * l2)


def _momentum(var: A, accum: A, lr: A, grad: A, momentum: A, *, use_nesterov: bool) -> None:
    accum[...] = accum * momentum + grad
    var -= lr * (grad + accum * momentum if use_nesterov else accum)


def _keras_momentum(var: A, accum: A, lr: A, grad: A, momentum: A, *, use_nesterov: bool) -> None:
    accum[...] = accum * momentum - lr * grad
    var += accum * momentum - lr * grad if use_nesterov else accum


def _adagrad(var: A, accum: A, lr: A, grad: A, *, update_slots: bool) -> None:
    _adagrad_v2(var, accum, lr, np.zeros_like(lr), grad, update_slots=update_slots)


def _adagrad_v2(var: A, accum: A, lr: A, epsilon: A, grad: A, *, update_slots: bool) -> None:
    if update_slots:
        accum += grad * grad
    var -= lr * grad / (np.sqrt(accum) + epsilon)


def _proximal_adagrad(var: A, accum: A, lr: A, l1: A, l2: A, grad: A) -> None:
    require(lr > 0 and l1 >= 0 and l2 >= 0, "it needs lr > 0, and l1, l2 >= 0")
    accum += grad * grad
    _proximal_descent(var, lr / np.sqrt(accum), l1, l2, grad)


def _adagrad_da(var: A, sums: A, squares: A, grad: A, lr: A, l1: A, l2: A, step: A) -> None:
    sums += grad
    squares += grad * grad
    var[...] = -lr * _shrunk(sums, np.maximum(l1, 0) * step) / (l2 * step * lr + np.sqrt(squares))


def _adadelta(var: A, accum: A, updates: A, lr: A, rho: A, epsilon: A, grad: A) -> None:
    accum[...] = accum * rho + grad * grad * (1 - rho)
    update = np.sqrt(updates + epsilon) / np.sqrt(accum + epsilon) * grad
    var -= lr * update
    updates[...] = updates * rho + update * update * (1 - rho)


def _rms_prop(var: A, ms: A, mom: A, lr: A, rho: A, momentum: A, epsilon: A, grad: A) -> None:
    ms += (grad * grad - ms) * (1 - rho)
    mom[...] = mom * momentum + lr * grad / np.sqrt(ms + epsilon)
    var -= mom


def _centered_rms_prop(
    var: A, mg: A, ms: A, mom: A, lr: A, rho: A, momentum: A, epsilon: A, grad: A
) -> None:
    mg += (grad - mg) * (1 - rho)
    _rms_prop(var, ms, mom, lr, rho, momentum, epsilon - mg * mg, grad)


def _adam(
    var: A, m: A, v: A, power1: A, power2: A, lr: A, beta1: A, beta2: A, epsilon: A, grad: A,
    *, use_nesterov: bool,
) -> None:  # fmt: skip
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    direction = grad * (1 - beta1) + beta1 * m if use_nesterov else m
    var -= lr * np.sqrt(1 - power2) / (1 - power1) * direction / (np.sqrt(v) + epsilon)


def _amsgrad(
    var: A, m: A, v: A, top: A, power1: A, power2: A, lr: A, beta1: A, beta2: A, epsilon: A, grad: A
) -> None:
    m += (grad - m) * (1 - beta1)
    v += (grad * grad - v) * (1 - beta2)
    np.maximum(top, v, out=top)
    var -= lr * np.sqrt(1 - power2) / (1 - power1) * m / (np.sqrt(top) + epsilon)


def _adamax(var: A, m: A, v: A, power1: A, lr: A, beta1: A, beta2: A, epsilon: A, grad: A) -> None:
    m += (grad - m) * (1 - beta1)
    np.maximum(beta2 * v, np.abs(grad), out=v)
    var -= lr / (1 - power1) * m / (v + epsilon)


def _add_sign(var: A, m: A, lr: A, alpha: A, decay: A, beta: A, grad: A) -> None:
    m[...] = m * beta + grad * (1 - beta)
    var -= lr * (alpha + decay * np.sign(grad) * np.sign(m)) * grad


def _power_sign(var: A, m: A, lr: A, log_base: A, decay: A, beta: A, grad: A) -> None:
    m[...] = m * beta + grad * (1 - beta)
    var -= lr * np.exp(log_base * decay * np.sign(grad) * np.sign(m)) * grad


def _ftrl_v2(
    var: A, accum: A, linear: A, grad: A, lr: A, l1: A, l2: A, shrinkage: A, lr_power: A,
    *, multiply_linear_by_lr: bool,
) -> None:  # fmt: skip
    times, over = (lr, 1) if multiply_linear_by_lr else (1, lr)
    before = accum**-lr_power
    accum += grad * grad
    after = accum**-lr_power
    linear += (grad + 2 * shrinkage * var) * times - (after - before) / over * var
    kept = _shrunk(-linear, l1 * times)
    var[...] = np.where(kept, kept / (after / over + 2 * l2 * times), 0)


def _ftrl(
    var: A, accum: A, linear: A, grad: A, lr: A, l1: A, l2: A, lr_power: A,
    *, multiply_linear_by_lr: bool,
) -> None:  # fmt: skip
    rule = partial(_ftrl_v2, multiply_linear_by_lr=multiply_linear_by_lr)
    rule(var, accum, linear, grad, lr, l1, l2, np.zeros_like(lr), lr_power)


def _rounds(indices: Array) -> Iterator[Array]:
    """The positions of each index's first use, then of its second, and so on."""
    order = np.argsort(indices, kind="stable")
    use = np.arange(len(order)) - np.searchsorted(indices[order], indices[order])
    yield from np.split(order[np.argsort(use, kind="stable")], np.cumsum(np.bincount(use))[:-1])


def _declare(name: str, rule: Rule, variables: int, dtypes: str, sparse: bool) -> None:
    signature = inspect.getfullargspec(rule)
    names = signature.args[variables:]
    names[names.index("grad") + 1 : names.index("grad") + 1] = ["indices"] * sparse
    types = [{"indices": INDEX, "step": "int64"}.get(each, dtypes) for each in names]

    @op(f"Resource{'Sparse' * sparse}Apply{name}", ", ".join(["resource"] * variables + types), "")
    def apply(*inputs: Array, node: nnpkg.Node) -> None:
        given = dict(zip(names, inputs[variables:]))
        grad, indices = given.pop("grad"), given.pop("indices", None)
        state = [current(handle, grad.dtype) for handle in inputs[:variables]]
        require(len({x.shape for x in state}) == 1, "its variables must have one shape")
        for key, value in given.items():
            if key != "step":
                require_dtype(key, value.dtype, grad.dtype)
            given[key] = of_rank(key, value, 0).astype(grad.dtype)
        step = partial(rule, **given, **{key: node.options[key] for key in signature.kwonlyargs})
        if indices is None:
            require(grad.shape == state[0].shape, "the gradient must have the variable's shape")
            return step(*state, grad=grad)
        rows, *rest = of_rank("the variable", state[0], 1, math.inf).shape
        in_range("indices", of_rank("indices", indices, 1), rows)
        require(grad.shape == (len(indices), *rest), "the gradient must have a row for each index")
        for positions in _rounds(indices):
            parts = [x[indices[positions]] for x in state]
            step(*parts, grad=grad[positions])
            for x, part in zip(state, parts):
                x[indices[positions]] = part


_ANY = f"{FLOAT}|{COMPLEX}"
# Each rule, the number of its variables, its dtypes, and whether it has a sparse op too.
_RULES: dict[str, tuple[Rule, int, str, bool]] = {
    "GradientDescent": (_gradient_descent, 1, _ANY, False),
    "ProximalGradientDescent": (_proximal_descent, 1, FLOAT, True),
    "Momentum": (_momentum, 2, _ANY, True),
    "KerasMomentum": (_keras_momentum, 2, _ANY, True),
    "Adagrad": (_adagrad, 2, _ANY, True),
    "AdagradV2": (_adagrad_v2, 2, _ANY, True),
    "ProximalAdagrad": (_proximal_adagrad, 2, FLOAT, True),
    "AdagradDA": (_adagrad_da, 3, FLOAT, True),
    "Adadelta": (_adadelta, 3, _ANY, True),
    "RMSProp": (_rms_prop, 3, _ANY, True),
    "CenteredRMSProp": (_centered_rms_prop, 4, _ANY, True),
    "Adam": (_adam, 3, _ANY, False),
    "AdamWithAmsgrad": (_amsgrad, 4, FLOAT, False),
    "AdaMax": (_adamax, 3, FLOAT, False),
    "AddSign": (_add_sign, 2, FLOAT, False),
    "PowerSign": (_power_sign, 2, FLOAT, False),
    "Ftrl": (_ftrl, 3, FLOAT, True),
    "FtrlV2": (_ftrl_v2, 3, FLOAT, True),
}
for _name, (_rule, _variables, _dtypes, _has_sparse) in _RULES.items():
    for _sparse in (False, True)[: 1 + _has_sparse]:
        _declare(_name, _rule, _variables, _dtypes, _sparse)
