"""The subclass of `torch.nn.LSTM`."""

from typing import overload

import torch
import torch._dynamo.config
from torch import Tensor, nn
from torch.nn.utils.rnn import PackedSequence

from .._errors import InvalidArgumentError
from ._modules import Draw, Drawn, uniform_within
from ._ops.embedding import embedding
from ._ops.lstm import lstm

State = tuple[Tensor, Tensor]

# torch.compile would refuse this module for its base class alone.
torch._dynamo.config.allow_rnn = True


def _padded_places(packed: PackedSequence, batch: int) -> tuple[Tensor, Tensor]:
    """Each packed row's place in [steps * batch], and the lengths, in the caller's batch order."""
    sizes = packed.batch_sizes
    steps = torch.arange(len(sizes), device="cpu")
    step_of_row = steps.repeat_interleave(sizes, output_size=len(packed.data))
    sample_of_row = torch.arange(len(packed.data), device="cpu")
    sample_of_row -= (sizes.cumsum(0) - sizes)[step_of_row]
    lengths = torch.searchsorted(-sizes, -torch.arange(batch, device="cpu"))
    together = torch.cat([step_of_row * batch, sample_of_row, lengths])
    together = together.to(packed.data.device, non_blocking=True)
    starts, samples, lengths = together.split([len(packed.data), len(packed.data), batch])
    if packed.sorted_indices is None:
        return starts + samples, lengths
    return starts + packed.sorted_indices[samples], lengths[packed.unsorted_indices]


class LSTM(Drawn, nn.LSTM):
    """`torch.nn.LSTM` on dlops's kernels."""

    def _default_draws(self) -> dict[str, Draw]:
        return dict.fromkeys(self._flat_weights_names, uniform_within(self.hidden_size))

    def flatten_parameters(self) -> None:
        """Does nothing, since dlops takes the weights where they lie."""

    @overload
    def forward(self, input: Tensor, hx: State | None = None) -> tuple[Tensor, State]: ...
    @overload
    def forward(
        self, input: PackedSequence, hx: State | None = None
    ) -> tuple[PackedSequence, State]: ...
    def forward(
        self, input: Tensor | PackedSequence, hx: State | None = None
    ) -> tuple[Tensor | PackedSequence, State]:
        if isinstance(input, PackedSequence):
            return self._run_packed(input, hx)
        if input.dim() == 3:
            return self._run(input, hx, self.batch_first)
        if input.dim() != 2:
            raise InvalidArgumentError(
                f"LSTM: input must have 2 or 3 axes, not {list(input.shape)}"
            )
        if hx is not None:
            if hx[0].dim() != 2 or hx[1].dim() != 2:
                raise InvalidArgumentError("LSTM: for unbatched input, h0 and c0 must have 2 axes")
            hx = hx[0].unsqueeze(1), hx[1].unsqueeze(1)
        y, (hn, cn) = self._run(input.unsqueeze(1), hx, False)
        return y.squeeze(1), (hn.squeeze(1), cn.squeeze(1))

    def _run_packed(self, packed: PackedSequence, hx: State | None) -> tuple[PackedSequence, State]:
        if packed.data.dim() != 2:
            raise InvalidArgumentError(
                f"LSTM: packed data must be [rows, features], not {list(packed.data.shape)}"
            )
        order = packed.sorted_indices
        steps = len(packed.batch_sizes)
        batch = int(packed.batch_sizes[0]) if order is None else len(order)
        places, lengths = _padded_places(packed, batch)
        x = packed.data.new_zeros((steps * batch, packed.data.shape[1]))
        x = x.index_copy_(0, places, packed.data).unflatten(0, (steps, batch))
        y, state = self._run(x, hx, False, lengths, packed.data.shape[0])
        rows = embedding(places, y.flatten(0, 1))
        return PackedSequence(rows, packed.batch_sizes, order, packed.unsorted_indices), state

    def _run(
        self,
        x: Tensor,
        hx: State | None,
        batch_first: bool,
        lengths: Tensor | None = None,
        total_length: int | None = None,
    ) -> tuple[Tensor, State]:
        y, hn, cn = lstm(
            x,
            hx,
            [getattr(self, name) for name in self._flat_weights_names],
            lengths,
            has_bias=bool(self.bias),
            projects=self.proj_size > 0,
            bidirectional=bool(self.bidirectional),
            batch_first=bool(batch_first),
            total_length=total_length,
            dropout=self.dropout if self.training and self.num_layers > 1 else 0.0,
        )
        return y, (hn, cn)
