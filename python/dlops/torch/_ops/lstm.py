"""The LSTM over a padded batch. Its weights are one flat list, in `torch.nn.LSTM`'s order."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..._errors import UnsupportedError
from .._host import prepare_to_fill, run
from .library import (
    backward_of,
    check_factors,
    in_dtype,
    narrowed,
    new_gradients,
    operator,
    present,
    scope,
    spread,
)
from .random import key_fields, key_for


class _Network:
    def __init__(
        self,
        x: Tensor,
        weights: Sequence[Tensor],
        has_bias: bool,
        projects: bool,
        bidirectional: bool,
        batch_first: bool,
        total_length: int | None,
    ) -> None:
        self.names = ["weight_ih", "weight_hh"]
        self.names += ["bias_ih", "bias_hh"] * has_bias + ["weight_hr"] * projects
        self.cells = len(weights) // len(self.names)
        self.directions = 2 if bidirectional else 1
        self.layers = self.cells // self.directions
        self.hidden, self.width = weights[1].shape[0] // 4, weights[1].shape[-1]
        self.steps, self.batch = x.shape[int(batch_first)], x.shape[int(not batch_first)]
        self.projection = self.width if projects else 0
        self.inputs = x.shape[-1]
        self.saved_rows = self.steps * self.batch if total_length is None else total_length
        self.fields = {
            "x": x,
            # As in a linear layer, each pass casts for itself under autocast.
            "weights": self.by_cell(
                [in_dtype(each, x.dtype) if each.dim() == 2 else each for each in weights]
            ),
            "bidirectional": bidirectional,
            "batch_first": batch_first,
            "max_total_length": total_length,
        }

    def by_cell(self, tensors: Sequence[Tensor | None]) -> list[dict[str, Tensor | None]]:
        each = len(self.names)
        return [
            dict(zip(self.names, tensors[first : first + each], strict=True))
            for first in range(0, len(tensors), each)
        ]

    def saved_size(self) -> int:
        """dlops::saved_size, which a compiler needs for symbolic sizes too."""
        outputs = (self.layers - 1) * self.directions * self.width
        return self.saved_rows * (5 * self.cells * self.hidden + outputs)

    def saved_fields(self, memory: Tensor) -> dict[str, object]:
        # Only a tensor reaches the backward pass, so the format is settled beforehand.
        sizes = self.steps, self.batch, self.inputs, self.hidden, self.projection
        return {
            "memory": memory,
            "format": "portable",
            "sizes": (*sizes, self.layers, self.directions, self.saved_rows),
        }


@operator()
def _lstm(
    x: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    weights: Sequence[Tensor],
    lengths: Tensor | None,
    key: Tensor | None,
    has_bias: bool,
    projects: bool,
    bidirectional: bool,
    batch_first: bool,
    total_length: int | None,
    dropout: float,
    saves: bool,
    scope: str,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    net = _Network(x, weights, has_bias, projects, bidirectional, batch_first, total_length)
    y = x.new_empty((*x.shape[:2], net.directions * net.width))
    hn = x.new_empty((net.cells, net.batch, net.width))
    cn = x.new_empty((net.cells, net.batch, net.hidden), dtype=torch.float32)
    saved = x.new_empty(net.saved_size() if saves else 0, dtype=torch.float32)
    prepare_to_fill(saved, scope)
    run(
        "LstmForward",
        scope,
        **net.fields,
        y=y,
        h0=h0,
        c0=c0,
        hn=hn,
        cn=cn,
        lengths=lengths,
        saved=net.saved_fields(saved) if saves else None,
        dropout=dropout,
        key=None if key is None else key_fields(key),
    )
    return y, hn, cn, saved


@operator(is_backward=True)
def _lstm_backward(
    grad_y: Tensor | None,
    grad_hn: Tensor | None,
    grad_cn: Tensor | None,
    wanted: Sequence[bool],
    y: Tensor,
    saved: Tensor,
    x: Tensor,
    h0: Tensor | None,
    c0: Tensor | None,
    lengths: Tensor | None,
    key: Tensor | None,
    weights: Sequence[Tensor],
    has_bias: bool,
    projects: bool,
    bidirectional: bool,
    batch_first: bool,
    total_length: int | None,
    dropout: float,
    scope: str,
) -> list[Tensor]:
    net = _Network(x, weights, has_bias, projects, bidirectional, batch_first, total_length)
    gradients = new_gradients((x, h0, c0, *weights), wanted)
    forward = {
        **net.fields,
        "y": y,
        "h0": h0,
        "c0": c0,
        "lengths": lengths,
        "saved": net.saved_fields(saved),
        "dropout": dropout,
        "key": None if key is None else key_fields(key),
    }
    run(
        "LstmBackward",
        scope,
        forward=forward,
        grad_y=grad_y,
        grad_hn=grad_hn,
        grad_cn=grad_cn,
        grad_x=gradients[0],
        grad_h0=gradients[1],
        grad_c0=gradients[2],
        grad_weights=net.by_cell(gradients[3:]),
    )
    return present(gradients)


def _save_lstm(ctx: Any, inputs: Any, output: tuple[Tensor, Tensor, Tensor, Tensor]) -> None:
    x, h0, c0, weights, lengths, key = inputs[:6]
    ctx.save_for_backward(output[0], output[3], x, h0, c0, lengths, key, *weights)
    ctx.options, ctx.has_saved = inputs[6:12], inputs[12]
    ctx.mark_non_differentiable(output[3])
    ctx.set_materialize_grads(False)


@backward_of(_lstm, _save_lstm)
def _lstm_gradient(ctx: Any, *grads: Tensor | None) -> list[Tensor | None]:
    if not ctx.has_saved:
        raise UnsupportedError("this LSTM was traced without gradients, so it has saved nothing")
    tensors = ctx.saved_tensors
    weights = tensors[7:]
    wanted = ctx.needs_input_grad[: 3 + len(weights)]
    arguments = (*grads[:3], wanted, *tensors[:7], weights, *ctx.options, ctx.scope)
    return spread(_lstm_backward(*arguments), wanted)


def lstm(
    x: Tensor,
    state: tuple[Tensor, Tensor] | None,
    weights: Sequence[Tensor],
    lengths: Tensor | None,
    *,
    has_bias: bool,
    projects: bool,
    bidirectional: bool,
    batch_first: bool,
    total_length: int | None,
    dropout: float,
) -> tuple[Tensor, Tensor, Tensor]:
    """Gives y, hn and cn. The last has the dtype of c0, or else that of y.

    `total_length` is the sum of `lengths`. With it, the padding is not saved.
    """
    check_factors("LSTM", x, weights)
    x = narrowed(x)
    h0, c0 = (None, None) if state is None else (narrowed(state[0]), state[1])
    cell_dtype = x.dtype if c0 is None else c0.dtype
    if c0 is not None and c0.element_size() == 2:
        c0 = c0.float()
    inputs = present([x, h0, c0, *weights])
    saves = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in inputs)
    key = key_for(x.device) if dropout != 0 else None
    options = has_bias, projects, bidirectional, batch_first, total_length, dropout, saves
    y, hn, cn, _ = _lstm(x, h0, c0, weights, lengths, key, *options, scope())
    return y, hn, in_dtype(cn, cell_dtype)
