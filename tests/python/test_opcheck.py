"""torch.library.opcheck, on each op as the package itself calls it."""

import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

import dlops.torch
from dlops.torch import optim


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = {}

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if func.namespace == "dlops":
            is_forward = torch._C._current_autograd_node() is None

            def copied(tensor):
                wants_gradient = tensor.requires_grad and is_forward and not func._schema.is_mutable
                return tensor.detach().clone().requires_grad_(wants_gradient)

            self.calls.setdefault(func, tree_map_only(torch.Tensor, copied, args))
        return func(*args, **(kwargs or {}))


def use_every_op(device):
    ids = torch.randint(9, (4, 3)).to(device)
    table = dlops.torch.Embedding(9, 6, max_norm=2.0, device=device)
    bags = dlops.torch.EmbeddingBag(9, 6, mode="sum", device=device)
    lstm = dlops.torch.LSTM(6, 5, 2, dropout=0.5, bidirectional=True, proj_size=3, device=device)
    linear = dlops.torch.Linear(6, 9, device=device)
    x = dlops.torch.dropout(lstm(table(ids))[0])
    pooled = bags(ids, per_sample_weights=torch.rand(4, 3, device=device, requires_grad=True))
    x = dlops.torch.tanh(x * dlops.torch.broadcast_to(pooled.unsqueeze(1), x.shape))
    x = dlops.torch.mean(dlops.torch.matmul(dlops.torch.bmm(x, x.mT), x), 1)
    dlops.torch.nll_loss(dlops.torch.log_softmax(linear(x), 1), ids[:, 0]).backward()
    dlops.torch.clip_grad_norm_(linear.parameters(), 0.1)
    optim.SGD(linear.parameters(), momentum=0.9).step()
    optim.AdamW(linear.parameters(), amsgrad=True).step()
    optim.Adagrad(linear.parameters()).step()
    table.weight.grad = table.weight.grad.to_sparse(1)
    optim.SparseAdam(table.parameters()).step()
    dlops.torch.checksum(nn.Sequential(linear))
    torch.ops.dlops.draw_key(torch.zeros((), dtype=torch.int64))


def test_every_op_passes(device):
    with Recorder() as recorder:
        use_every_op(device)
    names = torch._C._dispatch_get_all_op_names()
    assert {op.name() for op in recorder.calls} == {n for n in names if n.startswith("dlops::")}
    for op, args in recorder.calls.items():
        assert set(torch.library.opcheck(op, args).values()) == {"SUCCESS"}
