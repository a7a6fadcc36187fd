"""What is wrong or not supported gets an error, and never another library's result."""

import pytest
import torch
from models import new_ids, new_model
from torch import nn
from torch.autograd import forward_ad

import dlops.torch

CALLS = {
    "Linear": lambda x: dlops.torch.linear(x, x),
    "LSTM": lambda x: dlops.torch.convert(nn.LSTM(3, 3)).to(x)(x)[0],
    "Embedding": lambda x: dlops.torch.embedding(x.new_zeros(2, dtype=torch.int64), x),
    "EmbeddingBag": lambda x: dlops.torch.embedding_bag(x.new_zeros(1, 2, dtype=torch.int64), x),
    "CrossEntropy": lambda x: dlops.torch.cross_entropy(x, x.new_zeros(3, dtype=torch.int64)),
    "MSE": lambda x: dlops.torch.mse_loss(x, x.T),
    "tanh": dlops.torch.tanh,
    "log_softmax": lambda x: dlops.torch.log_softmax(x, 1),
}
LINEAR_CALLS = {
    "matmul": lambda x: dlops.torch.matmul(x, x),
    "sum": dlops.torch.sum,
    "dropout": dlops.torch.dropout,
}


@pytest.mark.parametrize("name", CALLS | LINEAR_CALLS)
def test_float64(device, name):
    with pytest.raises(dlops.UnsupportedError, match="float64"):
        (CALLS | LINEAR_CALLS)[name](torch.ones(3, 3, dtype=torch.float64, device=device))


def test_float64_in_a_step_or_a_draw():
    weight = nn.Parameter(torch.ones(3, dtype=torch.float64))
    weight.grad = torch.ones_like(weight)
    with pytest.raises(dlops.UnsupportedError, match="float64"):
        dlops.torch.optim.SGD([weight]).step()
    with pytest.raises(dlops.UnsupportedError, match="float64"):
        dlops.torch.init.normal_(weight)


@pytest.mark.parametrize("name", CALLS)
def test_second_derivatives(device, name):
    x = torch.randn(3, 3, device=device, requires_grad=True)
    (gradient,) = torch.autograd.grad(CALLS[name](x).square().sum(), x, create_graph=True)
    with pytest.raises(dlops.UnsupportedError, match="second derivatives"):
        gradient.sum().backward()


def test_a_products_second_derivative_is_right():
    def curvature(matmul):
        x = torch.arange(9.0).view(3, 3).requires_grad_()
        (gradient,) = torch.autograd.grad(matmul(x, x).square().sum(), x, create_graph=True)
        return torch.autograd.grad(gradient.sum(), x)[0]

    assert torch.equal(curvature(dlops.torch.matmul), curvature(torch.matmul))


def test_forward_mode_and_a_weights_gradient():
    with pytest.raises(dlops.UnsupportedError, match="forward-mode"), forward_ad.dual_level():
        dlops.torch.tanh(forward_ad.make_dual(torch.ones(2), torch.ones(2)))
    x = torch.ones(2, requires_grad=True)
    with pytest.raises(dlops.UnsupportedError, match="no gradient"):
        dlops.torch.binary_cross_entropy_with_logits(x, x, pos_weight=x)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: dlops.torch.Linear(3, 2)(torch.ones(5, 4)), r"\[2, 3\]|\[5, 4\]"),
        (lambda: dlops.torch.Linear(3, 2)(torch.ones(3, dtype=torch.int64)), "int64"),
        (lambda: dlops.torch.Linear(3, 2)(torch.ones(3, dtype=torch.uint8)), "uint8"),
        (lambda: dlops.torch.Linear(3, 2)(torch.ones(3).bfloat16()), "bfloat16 and torch.float32"),
        (lambda: dlops.torch.Linear(3, 2, device="meta")(torch.ones(3)), "weight is on the meta"),
        (lambda: dlops.torch.LSTM(3, 2, device="meta")(torch.ones(1, 3)), "weights is on the meta"),
        (lambda: dlops.torch.Linear(3, 2)(torch.ones(1, 3).to_sparse()), "sparse"),
        (lambda: torch.func.grad(dlops.torch.sum)(torch.ones(3)), "torch.func"),
        (lambda: dlops.torch.tanh(torch.ones(3, dtype=torch.int16)), "int16"),
        (lambda: dlops.torch.Embedding(3, 2)(torch.ones(3)), "i32 or i64"),
        (lambda: dlops.torch.EmbeddingBag(3, 2)(torch.tensor([1])), "offsets"),
        (lambda: dlops.torch.EmbeddingBag(3, 2, mode="avg")(torch.tensor([[1]])), "avg"),
        (lambda: dlops.torch.LSTM(3, 2)(torch.ones(3)), "2 or 3 axes"),
        (lambda: dlops.torch.LSTM(3, 2)(torch.ones(5, 4, 3), [torch.ones(1, 9, 2)] * 2), "h0"),
        (lambda: dlops.torch.LSTM(3, 2)(torch.ones(5, 3), [torch.ones(1, 1, 2)] * 2), "unbatched"),
        (lambda: dlops.torch.MSELoss(reduction="all")(torch.ones(1), torch.ones(1)), "'all'"),
        (lambda: dlops.torch.matmul(torch.ones(2, 3), torch.ones(4, 5)), "K = 4"),
        (lambda: dlops.torch.bmm(torch.ones(1, 2, 2), torch.ones(3, 2, 2)), "batch"),
        (lambda: dlops.torch.sum(torch.ones(2), (0, -1)), "twice"),
        (lambda: dlops.torch.dropout(torch.ones(2), 2), "between 0 and 1"),
        (lambda: dlops.torch.convert([nn.Linear(1, 1)]), "not list"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(dlops.Error, match=message):
        call()


@pytest.mark.parametrize("bad", [20, -1])
def test_a_bad_id_is_an_index_error_and_costs_no_weight(device, bad):
    model, ids = new_model(device), new_ids(device)
    optimizer = dlops.torch.optim.AdamW(model.parameters())

    def step(ids):
        optimizer.zero_grad()
        model(ids).backward()
        optimizer.step()
        dlops.torch.synchronize()

    step(ids)
    before = dlops.torch.checksum(model, optimizer)
    wrong = ids.clone()
    wrong[1, 2] = bad
    with pytest.raises(IndexError, match=str(bad)) as caught:
        step(wrong)
    assert (caught.value.position, caught.value.value, caught.value.limit) == (8, bad, 20)
    assert dlops.torch.checksum(model, optimizer) == before
    step(ids)
    assert dlops.torch.checksum(model, optimizer) != before
