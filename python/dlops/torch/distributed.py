"""Data-parallel training whose bits do not depend on the number of ranks."""

import itertools
from collections.abc import Callable, Iterable

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .._errors import InvalidArgumentError, UnsupportedError
from ._gradient_vector import GradientLayout
from ._ops.random import draw_key

__all__ = ["ShardedBatch"]

_Versions = dict[str, tuple[Tensor, int]]


def _is_power_of_two(count: object) -> bool:
    return isinstance(count, int) and count > 0 and count.bit_count() == 1


def _tree_sum(terms: Iterable[Tensor]) -> Tensor:
    """Adds 2ⁿ tensors in pairs, in place, and holds at most n + 1 at a time."""
    subtrees: list[Tensor] = []
    for index, term in enumerate(terms):
        subtrees.append(term)
        while index % 2 == 1:
            right = subtrees.pop()
            subtrees[-1] += right
            index //= 2
    return subtrees[0]


def _versions_of(model: nn.Module) -> _Versions:
    state = model.state_dict(keep_vars=True).items()
    return {name: (each, each._version) for name, each in state if isinstance(each, Tensor)}


def _refuse_changes(before: _Versions, after: _Versions) -> None:
    for name, (tensor, version) in after.items():
        if name not in before or before[name][0] is not tensor or before[name][1] != version:
            raise UnsupportedError(f"a shard has changed {name}, which would then differ by rank")


def _refuse_other_parameters(loss: Tensor, parameters: list[nn.Parameter]) -> None:
    known, seen, waiting = set(parameters), set(), [loss.grad_fn]
    while waiting:
        node = waiting.pop()
        if node is None or node in seen:
            continue
        seen.add(node)
        waiting += [earlier for earlier, _ in node.next_functions]
        leaf = getattr(node, "variable", None)
        if isinstance(leaf, nn.Parameter) and leaf not in known:
            raise InvalidArgumentError(
                f"the loss uses a parameter of shape {list(leaf.shape)} from outside the model, "
                "whose gradient would not be summed"
            )


class ShardedBatch:
    """Cuts each global batch into a fixed number of shards, and sums their gradients in one tree.

    Any power of two of ranks, up to the number of shards, then gives the same bits. It takes the
    place of DistributedDataParallel, and likewise first copies rank 0's model to the others.
    Without a process group, one process computes every shard.
    """

    def __init__(
        self, model: nn.Module, shards: int, group: "dist.ProcessGroup | None" = None
    ) -> None:
        self._is_distributed = dist.is_available() and dist.is_initialized()
        self._group = group
        self._ranks = dist.get_world_size(group) if self._is_distributed else 1
        rank = dist.get_rank(group) if self._is_distributed else 0
        if not (_is_power_of_two(shards) and _is_power_of_two(self._ranks)) or shards < self._ranks:
            raise InvalidArgumentError(
                "the shards and the ranks must be powers of two, with no more ranks than shards, "
                f"but there are {shards!r} shards and {self._ranks} ranks"
            )
        if isinstance(model, nn.parallel.DistributedDataParallel):
            raise InvalidArgumentError("ShardedBatch takes the place of DistributedDataParallel")
        self._model = model
        #: The number of shards in a global batch.
        self.shards = shards
        #: Those that this rank computes.
        self.own = range(rank * shards // self._ranks, (rank + 1) * shards // self._ranks)
        for tensor in itertools.chain(model.parameters(), model.buffers()):
            self._copy_from_first_rank(tensor.detach())

    def _copy_from_first_rank(self, tensor: Tensor) -> None:
        if self._is_distributed:
            packed = tensor.contiguous()
            dist.broadcast(packed, group=self._group, group_src=0)
            if packed is not tensor and not torch.equal(packed, tensor):  # it may be expanded
                tensor.copy_(packed)

    def cut(self, batch: Tensor, shard: int, dim: int = 0) -> Tensor:
        """A shard's equal part of a global batch whose samples lie along `dim`."""
        size, left_over = divmod(batch.shape[dim], self.shards)
        if left_over:
            raise InvalidArgumentError(
                f"a batch of {batch.shape[dim]} does not split into {self.shards} equal shards"
            )
        if not 0 <= shard < self.shards:
            raise InvalidArgumentError(f"there is no shard {shard} among {self.shards}")
        return batch.narrow(dim, shard * size, size)

    def backward(self, loss_of: Callable[[int], Tensor], *, average: bool = True) -> Tensor:
        """Adds the global batch's gradient to each `grad`, and returns its loss, on every rank.

        `loss_of(shard)` computes one shard's loss. Both results are the shards' mean, or without
        `average` their sum. Meanwhile the CPU's generator, and so dropout, is seeded by the shard
        and by one draw of rank 0's.
        """
        layout = GradientLayout(self._model)
        size = layout.size + -layout.size % self._ranks
        key = draw_key().to(layout.device)
        self._copy_from_first_rank(key)
        seed = int(key)
        before = _versions_of(self._model)

        def vector_of(shard: int) -> Tensor:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed + shard)
                loss = loss_of(shard)
                _refuse_other_parameters(loss, layout.parameters)
                loss.backward()
            _refuse_changes(before, _versions_of(self._model))
            return layout.take(loss, size)

        earlier = [parameter.grad for parameter in layout.parameters]
        try:
            for parameter in layout.parameters:
                parameter.grad = None
            total = self._sum_over_ranks(_tree_sum(map(vector_of, self.own)))
        finally:
            for parameter, gradient in zip(layout.parameters, earlier, strict=True):
                parameter.grad = gradient
        if average:
            total *= 1 / self.shards
        for parameter, gradient in zip(layout.parameters, layout.gradients(total), strict=True):
            if gradient is not None:
                parameter.grad = gradient if parameter.grad is None else gradient + parameter.grad
        return total[0].clone()

    def _sum_over_ranks(self, vector: Tensor) -> Tensor:
        """Each rank finishes the tree for one slice. It sends as much as in a ring all-reduce."""
        if not self._is_distributed:
            return vector
        received = torch.empty_like(vector)
        dist.all_to_all_single(received, vector, group=self._group)
        finished = _tree_sum(received.chunk(self._ranks))
        dist.all_gather(list(vector.chunk(self._ranks)), finished, group=self._group)
        return vector
