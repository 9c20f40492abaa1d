"""The fused LSTM and GRU cells of TensorFlow 1, and their gradients."""

from __future__ import annotations

from typing import Any

import numpy as np

import nnpkg

from .._tensorflow import Array, checked_shape, declarer, of_rank, require, scalar
from ._layers import of_shape, widened

ops = nnpkg.Registry()
op = declarer(ops)

_LSTM_RESULTS = ("i", "cs", "f", "o", "ci", "co", "h")


def _floats(names: str) -> str:
    return ", ".join(f"float16|float32 {name}" for name in names.split())


def _sigmoid(x: Array) -> Any:
    return 1 / (1 + np.exp(-x))


def _all_of_shape(names: str, arrays: tuple[Array, ...], shape: tuple[int, ...]) -> list[Array]:
    return [widened(of_shape(*pair, shape)) for pair in zip(names.split(), arrays, strict=True)]


class _Lstm:
    """A cell's weights, checked against one step's input, which is [batch, inputs]."""

    def __init__(
        self, step: tuple[int, ...], inputs: tuple[Array, ...], peephole: bool, gates: str
    ) -> None:
        cs, h, w, wci, wcf, wco, b = inputs
        batch, self.inputs = step
        self.cells = cells = of_rank("cs_prev", cs, 2).shape[1]
        self.state = _all_of_shape("cs_prev h_prev", (cs, h), (batch, cells))
        self.w = widened(of_shape("w", w, (self.inputs + cells, 4 * cells)))
        self.b = widened(of_shape("b", b, (4 * cells,)))
        self.peepholes = _all_of_shape("wci wcf wco", (wci, wcf, wco), (cells,)) if peephole else []
        self.gates = gates  # Their order in the weights.

    def step(self, x: Array, cs: Array, h: Array, forget_bias: float, clip: float) -> list[Array]:
        """Returns _LSTM_RESULTS."""
        sums = dict(zip(self.gates, np.hsplit(np.hstack([x, h]) @ self.w + self.b, 4)))
        if self.peepholes:
            sums["i"] += cs * self.peepholes[0]
            sums["f"] += cs * self.peepholes[1]
        i, f, ci = _sigmoid(sums["i"]), _sigmoid(sums["f"] + forget_bias), np.tanh(sums["c"])
        cs = ci * i + cs * f
        cs = np.clip(cs, -clip, clip) if clip > 0 else cs
        o = _sigmoid(sums["o"] + cs * self.peepholes[2] if self.peepholes else sums["o"])
        co = np.tanh(cs)
        return [i, cs, f, o, ci, co, co * o]

    def step_back(self, cs_prev: Array, step: list[Array]) -> tuple[Array, Array, Array]:
        """From a step's results but `h`, and the gradients of `cs` and `h`, finds those of
        `cs_prev`, of the gates' sums and of the three peepholes."""
        i, cs, f, o, ci, co, d_cs, d_h = step
        wci, wcf, wco = self.peepholes or (0, 0, 0)
        d = {"o": o * (1 - o) * d_h * co}
        d_cs = d_cs + (1 - co * co) * d_h * o + d["o"] * wco
        d["c"] = (1 - ci * ci) * d_cs * i
        d["f"] = f * (1 - f) * d_cs * cs_prev
        d["i"] = i * (1 - i) * d_cs * ci
        d_peepholes = np.sum([d["i"] * cs_prev, d["f"] * cs_prev, d["o"] * cs], axis=1)
        return (
            d_cs * f + d["i"] * wci + d["f"] * wcf,
            np.hstack([d[gate] for gate in self.gates]),
            d_peepholes if self.peepholes else np.zeros_like(d_peepholes),
        )


_CELL = _floats("x cs_prev h_prev w wci wcf wco b")
_BLOCK = f"int64 seq_len_max, {_CELL}"


@op("LSTMBlockCell", _CELL)
def lstm_cell(
    x: Array, *rest: Array, forget_bias: float, cell_clip: float, use_peephole: bool
) -> tuple[Array, ...]:
    lstm = _Lstm(of_rank("x", x, 2).shape, rest, use_peephole, "icfo")
    return tuple(lstm.step(widened(x), lstm.state[0], lstm.state[1], forget_bias, cell_clip))


@op("LSTMBlockCellGrad", f"{_CELL}, {_floats('i cs f o ci co cs_grad h_grad')}")
def lstm_cell_grad(x: Array, *rest: Array, use_peephole: bool) -> tuple[Array, ...]:
    lstm = _Lstm(of_rank("x", x, 2).shape, rest[:7], use_peephole, "icfo")
    step = _all_of_shape("i cs f o ci co cs_grad h_grad", rest[7:], lstm.state[0].shape)
    d_cs, d_sums, d_peepholes = lstm.step_back(lstm.state[0], step)
    return d_cs, d_sums, *d_peepholes


def _steps(limit: Array, x: Array, lstm: _Lstm) -> int:
    steps: int = scalar("seq_len_max", limit)
    require(0 <= steps <= len(x), f"seq_len_max is {steps}, and x has {len(x)} steps")
    return steps if lstm.state[0].size else 0


def _declare_block(version: str, gates: str) -> None:
    @op(f"BlockLSTM{version}", _BLOCK)
    def forward(
        limit: Array,
        x: Array,
        *rest: Array,
        cell_clip: float,
        use_peephole: bool,
        forget_bias: float = 0,  # V2 has none.
    ) -> tuple[Array, ...]:
        lstm = _Lstm(of_rank("x", x, 3).shape[1:], rest, use_peephole, gates)
        cs, h = lstm.state
        shape = checked_shape((len(x), *cs.shape))
        results = np.zeros((len(_LSTM_RESULTS), *shape), np.float32)
        for t in range(_steps(limit, x, lstm)):
            results[:, t] = _, cs, *_, h = lstm.step(widened(x[t]), cs, h, forget_bias, cell_clip)
        return tuple(results)

    names = " ".join(_LSTM_RESULTS) + " cs_grad h_grad"

    @op(f"BlockLSTMGrad{version}", f"{_BLOCK}, {_floats(names)}")
    def backward(limit: Array, x: Array, *rest: Array, use_peephole: bool) -> tuple[Array, ...]:
        lstm = _Lstm(of_rank("x", x, 3).shape[1:], rest[:7], use_peephole, gates)
        shape = (len(x), *lstm.state[0].shape)
        *results, h, given_cs, given_h = _all_of_shape(names, rest[7:], shape)
        d_x, d_cs, d_h, d_w, d_b = map(np.zeros_like, (widened(x), *lstm.state, lstm.w, lstm.b))
        d_peepholes = np.zeros((3, lstm.cells), np.float32)
        for t in reversed(range(_steps(limit, x, lstm))):
            cs_prev, h_prev = (results[1][t - 1], h[t - 1]) if t else lstm.state
            step = [*(each[t] for each in results), d_cs + given_cs[t], d_h + given_h[t]]
            d_cs, d_sums, d_step_peepholes = lstm.step_back(cs_prev, step)
            d_x[t], d_h = np.hsplit(d_sums @ lstm.w.T, [lstm.inputs])
            d_w += np.hstack([x[t], h_prev]).T @ d_sums
            d_b += d_sums.sum(0)
            d_peepholes += d_step_peepholes
        return d_x, d_cs, d_h, d_w, *d_peepholes, d_b


_declare_block("", "icfo")
_declare_block("V2", "ifco")

_GRU = _floats("x h_prev w_ru w_c b_ru b_c")


def _gru_inputs(x: Array, h: Array, *weights: Array) -> list[Array]:
    (batch, inputs), cells = of_rank("x", x, 2).shape, of_rank("h_prev", h, 2).shape[1]
    shapes = {
        "h_prev": (batch, cells),
        "w_ru": (inputs + cells, 2 * cells),
        "w_c": (inputs + cells, cells),
        "b_ru": (2 * cells,),
        "b_c": (cells,),
    }
    checked = map(of_shape, shapes, (h, *weights), shapes.values())
    return list(map(widened, (x, *checked)))


@op("GRUBlockCell", _GRU)
def gru_cell(*inputs: Array) -> tuple[Array, ...]:
    x, h, w_ru, w_c, b_ru, b_c = _gru_inputs(*inputs)
    r, u = np.hsplit(_sigmoid(np.hstack([x, h]) @ w_ru + b_ru), 2)
    c = np.tanh(np.hstack([x, h * r]) @ w_c + b_c)
    return r, u, c, u * (h - c) + c


@op("GRUBlockCellGrad", f"{_GRU}, {_floats('r u c d_h')}")
def gru_cell_grad(*inputs: Array) -> tuple[Array, ...]:
    x, h, w_ru, w_c, _, _ = _gru_inputs(*inputs[:6])
    r, u, c, d_h = _all_of_shape("r u c d_h", inputs[6:], h.shape)
    d_c = d_h * (1 - u) * (1 - c * c)
    x_through_c, d_reset_h = np.hsplit(d_c @ w_c.T, [x.shape[1]])
    d_ru = np.hstack([d_reset_h * h * r * (1 - r), d_h * (h - c) * u * (1 - u)])
    x_through_ru, h_through_ru = np.hsplit(d_ru @ w_ru.T, [x.shape[1]])
    return x_through_c + x_through_ru, h_through_ru + d_reset_h * r + d_h * u, d_c, d_ru
