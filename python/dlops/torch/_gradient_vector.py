"""A model's gradients as one vector, which ranks can add and exchange."""

import torch
from torch import Tensor, nn

from .._errors import InvalidArgumentError, UnsupportedError
from ._ops.library import FLOATS
from ._ops.tables import rows_of, sparse_tensor, to_dense


class GradientLayout:
    """A shard's loss and gradients as one float32 vector.

    After each gradient comes a mark of whether there was a dense one, and for a sparse table, a
    mark for each touched row and one of whether there was a sparse one. Their sums tell every rank
    which form the total has.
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
            if parameter.dtype not in FLOATS:
                raise UnsupportedError(f"dlops does not sum gradients in {parameter.dtype}")
            self._sizes += [parameter.numel(), 1, len(parameter) + 1 if parameter in tables else 0]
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
                row_marks.index_fill_(0, rows_of(gradient)[0], 1)[-1:].fill_(1)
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
            elif len(row_marks) > 0 and row_marks[-1] > 0:
                rows = row_marks[:-1].nonzero()
                touched = values[rows[:, 0]].to(parameter.dtype)
                gradients.append(sparse_tensor(rows.mT, touched, parameter.shape, True))
            else:
                gradients.append(None)
        return gradients
