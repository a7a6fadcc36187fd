"""Data-parallel training whose bits do not depend on the number of ranks."""

import itertools
from collections.abc import Callable, Iterable

import torch
import torch.distributed as dist
from torch import Tensor, nn

from .._errors import InvalidArgumentError, UnsupportedError
from ._ops.random import draw_key
from ._ops.tables import rows_of, sparse_tensor, to_dense

__all__ = ["ShardedBatch"]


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


class _Layout:
    """A shard's loss and gradients as one float32 vector.

    After each gradient comes a mark of whether there was a dense one, and for a sparse table, a
    mark for each touched row. Their sums tell every rank which form the total has.
    """

    def __init__(self, model: nn.Module) -> None:
        self.parameters = [each for each in model.parameters() if each.requires_grad]
        if len({each.device for each in self.parameters}) != 1:
            raise InvalidArgumentError("the model needs trainable parameters, all on one device")
        tables = {
            module.weight
            for module in model.modules()
            if isinstance(module, nn.Embedding | nn.EmbeddingBag) and module.sparse
        }
        self.device = self.parameters[0].device
        self._sizes = [1]
        for parameter in self.parameters:
            if parameter.dtype not in (torch.float32, torch.float16, torch.bfloat16):
                raise UnsupportedError(f"dlops does not sum gradients in {parameter.dtype}")
            self._sizes += [parameter.numel(), 1, len(parameter) if parameter in tables else 0]
        self.size = sum(self._sizes)

    def _parts(self, vector: Tensor) -> list[tuple[Tensor, Tensor, Tensor, Tensor]]:
        parts = vector[: self.size].split_with_sizes(self._sizes)
        return list(zip(self.parameters, parts[1::3], parts[2::3], parts[3::3], strict=True))

    def take(self, loss: Tensor, size: int) -> Tensor:
        """Moves the gradients out of the parameters."""
        vector = torch.zeros(size, dtype=torch.float32, device=self.device)
        vector[:1] = loss.detach().flatten()
        for parameter, values, dense_mark, row_marks in self._parts(vector):
            gradient, parameter.grad = parameter.grad, None
            if gradient is None:
                continue
            values.view(parameter.shape).copy_(to_dense(gradient))
            if gradient.is_sparse and len(row_marks) > 0:
                row_marks.index_fill_(0, rows_of(gradient)[0], 1)
            else:
                dense_mark.fill_(1)
        return vector

    def gradients(self, total: Tensor) -> list[Tensor | None]:
        parts = self._parts(total)
        are_dense = torch.cat([dense_mark for _, _, dense_mark, _ in parts]).tolist()
        gradients: list[Tensor | None] = []
        for (parameter, values, _, row_marks), is_dense in zip(parts, are_dense, strict=True):
            values = values.view(parameter.shape)
            if is_dense:
                gradients.append(torch.empty_like(parameter).copy_(values))
            elif len(row_marks) > 0 and len(rows := row_marks.nonzero()) > 0:
                touched = values[rows[:, 0]].to(parameter.dtype)
                gradients.append(sparse_tensor(rows.mT, touched, parameter.shape, True))
            else:
                gradients.append(None)
        return gradients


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
        for name, module in model.named_modules():
            self._check_module(name or "the model", module)
        self._model = model
        #: The number of shards in a global batch.
        self.shards = shards
        #: Those that this rank computes.
        self.own = range(rank * shards // self._ranks, (rank + 1) * shards // self._ranks)
        for tensor in itertools.chain(model.parameters(), model.buffers()):
            self._copy_from_first_rank(tensor.detach())

    @staticmethod
    def _check_module(name: str, module: nn.Module) -> None:
        if isinstance(module, nn.parallel.DistributedDataParallel):
            raise InvalidArgumentError("ShardedBatch takes the place of DistributedDataParallel")
        for option in ("max_norm", "track_running_stats"):
            if getattr(module, option, None):
                raise UnsupportedError(
                    f"with {option}, {name} changes in the forward pass, and so differs by rank"
                )

    def _copy_from_first_rank(self, tensor: Tensor) -> None:
        if self._is_distributed:
            packed = tensor.contiguous()
            dist.broadcast(packed, group=self._group, group_src=0)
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
        layout = _Layout(self._model)
        size = layout.size + -layout.size % self._ranks
        key = draw_key().to(layout.device)
        self._copy_from_first_rank(key)
        seed = int(key)

        def vector_of(shard: int) -> Tensor:
            with torch.random.fork_rng(devices=[]):
                torch.default_generator.manual_seed(seed + shard)
                loss = loss_of(shard)
                loss.backward()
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
