"""The subclasses of `torch.nn`'s modules, but for the LSTM. None adds any state."""

import math
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor, nn

from . import init
from ._ops import activations, embedding, losses, products, random

Draw: TypeAlias = Callable[[Tensor, torch.Generator | None], object]


def uniform_within(fan: int) -> Draw:
    bound = 1 / math.sqrt(fan) if fan > 0 else 0
    return lambda tensor, generator: init.uniform_(tensor, -bound, bound, generator)


class Drawn(nn.Module):
    """A module whose default weights, which have PyTorch's distributions, are drawn by dlops."""

    def _default_draws(self) -> dict[str, Draw]:
        """By the parameter's name."""
        raise NotImplementedError

    def reset_parameters(self) -> None:
        for name, draw in self._default_draws().items():
            draw(getattr(self, name), None)


class Linear(Drawn, nn.Linear):
    """`torch.nn.Linear` on dlops's kernels."""

    def _default_draws(self) -> dict[str, Draw]:
        names = ["weight"] if self.bias is None else ["weight", "bias"]
        return dict.fromkeys(names, uniform_within(self.in_features))

    def forward(self, input: Tensor) -> Tensor:
        return products.linear(input, self.weight, self.bias)


class _Table(Drawn):
    padding_idx: int | None

    def _default_draws(self) -> dict[str, Draw]:
        def draw(table: Tensor, generator: torch.Generator | None) -> None:
            init.normal_(table, generator=generator)
            if self.padding_idx is not None:
                table.detach()[self.padding_idx].zero_()

        return {"weight": draw}


class Embedding(_Table, nn.Embedding):
    """`torch.nn.Embedding` on dlops's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return embedding.embedding(
            input,
            self.weight,
            self.padding_idx,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.sparse,
        )


class EmbeddingBag(_Table, nn.EmbeddingBag):
    """`torch.nn.EmbeddingBag` on dlops's kernels."""

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        return embedding.embedding_bag(
            input,
            self.weight,
            offsets,
            self.max_norm,
            self.norm_type,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )


class Dropout(nn.Dropout):
    """`torch.nn.Dropout` on dlops's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return random.dropout(input, self.p, self.training, self.inplace)


class Sigmoid(nn.Sigmoid):
    """`torch.nn.Sigmoid` on dlops's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.sigmoid(input)


class Tanh(nn.Tanh):
    """`torch.nn.Tanh` on dlops's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.tanh(input)


class GELU(nn.GELU):
    """`torch.nn.GELU` on dlops's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.gelu(input, self.approximate)


class LogSoftmax(nn.LogSoftmax):
    """`torch.nn.LogSoftmax` on dlops's kernels."""

    def forward(self, input: Tensor) -> Tensor:
        return activations.log_softmax(input, self.dim)


class CrossEntropyLoss(nn.CrossEntropyLoss):
    """`torch.nn.CrossEntropyLoss` on dlops's kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return losses.cross_entropy(
            input,
            target,
            self.weight,
            ignore_index=self.ignore_index,
            reduction=self.reduction,
            label_smoothing=self.label_smoothing,
        )


class NLLLoss(nn.NLLLoss):
    """`torch.nn.NLLLoss` on dlops's kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return losses.nll_loss(
            input, target, self.weight, ignore_index=self.ignore_index, reduction=self.reduction
        )


class BCEWithLogitsLoss(nn.BCEWithLogitsLoss):
    """`torch.nn.BCEWithLogitsLoss` on dlops's kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return losses.binary_cross_entropy_with_logits(
            input, target, self.weight, reduction=self.reduction, pos_weight=self.pos_weight
        )


class MSELoss(nn.MSELoss):
    """`torch.nn.MSELoss` on dlops's kernels."""

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        return losses.mse_loss(input, target, reduction=self.reduction)
