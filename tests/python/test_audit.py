import inspect

import pytest
import torch
from models import Model, new_ids, new_model
from torch import nn

import dlops.torch
from dlops.torch import AuditError, AuditWarning, audit

pytestmark = pytest.mark.filterwarnings("ignore::dlops.torch.AuditWarning")


def this_line():
    return inspect.currentframe().f_back.f_lineno


def test_it_gives_the_line_and_the_replacement(device):
    x, bias = (torch.randn(shape, device=device, requires_grad=True) for shape in [(4, 3), (3,)])
    with pytest.warns(AuditWarning, match="dlops.torch.sigmoid"), audit() as findings:
        first = this_line()
        y = x + bias
        for _ in range(2):
            y = torch.sigmoid(y)
        dlops.torch.sum(y.erf().detach() * y).backward()
    assert {each.file for each in findings} == {__file__}
    assert [(f.op, f.line - first, f.in_backward, f.count) for f in findings] == [
        ("aten.sigmoid", 3, False, 2),
        ("aten.erf", 4, False, 1),
        ("aten.sigmoid_backward", 3, True, 2),
        ("aten.sum", 1, True, 1),
    ]
    assert [each.replacement for each in findings[:3]] == [
        "dlops.torch.sigmoid",
        None,
        "dlops.torch.sigmoid",
    ]
    assert "broadcast_to" in str(findings[3])


def test_it_lists_an_op_that_it_cannot_see_into():
    x = torch.ones(3)
    with audit() as findings:
        line = this_line()
        y = torch.cond(x[0] > 0, torch.exp, torch.neg, (x,))
    assert torch.equal(y, x.exp())
    assert [(each.op, each.line) for each in findings] == [("higher_order.cond", line + 1)]


def test_a_stock_model_is_told_of_each_layer(device):
    model = Model().to(device)
    with audit() as findings:
        model(new_ids(device)).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        torch.optim.AdamW(model.parameters()).step()
    for name in "Embedding EmbeddingBag LSTM Dropout Linear CrossEntropyLoss clip optim".split():  # noqa: SIM905
        assert f"dlops.torch.{name}" in str(findings)


def test_a_converted_step_passes(device):
    model = new_model(device)
    optimizer = dlops.torch.optim.AdamW(model.parameters())
    with audit(strict=True) as findings:
        for _ in range(2):
            with torch.autocast(device, torch.bfloat16):
                loss = model(new_ids(device))
            (loss / 2).backward()
        dlops.torch.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad(set_to_none=False)
        dlops.torch.checksum(model, optimizer)
    assert findings == []


def test_strict_raises_at_the_op_and_again_if_that_was_caught():
    with pytest.raises(AuditError, match=r"test_audit.py:\d+: aten.tanh"), audit(strict=True):
        with pytest.raises(AuditError, match=r"use dlops\.torch\.tanh"):
            torch.tanh(torch.ones(3))
        torch.ones(3)
    torch.tanh(torch.ones(3))


def test_inference_mode(device):
    model = new_model(device).eval()
    with torch.inference_mode(), audit() as findings:
        loss = model(new_ids(device))
        nn.functional.pad(loss.square().view(1), (1, 1)).softmax(0)[0].item()
    assert [each.op for each in findings] == ["aten._softmax"]


def test_a_sparse_gradient_with_repeats_is_outside():
    table = torch.zeros(3, 2)
    gradient = torch.sparse_coo_tensor([[1, 1]], torch.ones(2, 2), (3, 2), check_invariants=True)
    with audit() as findings:
        table += gradient
    assert [each.op for each in findings] == ["aten.add_"]


def test_fast_is_outside():
    with audit() as findings, dlops.policy("fast"):
        dlops.torch.matmul(torch.ones(2, 2), torch.ones(2, 2))
    assert [(each.op, each.replacement) for each in findings] == [
        ("dlops.matmul", 'dlops.policy("safe")')
    ]


def index(x, *values):
    return torch.tensor(values, device=x.device)


INSIDE = [
    lambda x: x * x - 0.3 * x + 0.7,
    lambda x: x / (x.abs() + 1) / 4,
    lambda x: x**2,
    lambda x: 3 / x,
    lambda x: nn.functional.leaky_relu(x) * torch.arange(500.0, device=x.device),
    lambda x: x.topk(2).values,
    lambda x: x.relu().clamp(0.1, 0.9),
    lambda x: torch.where(x > 0, x, -x),
    lambda x: x.max(1).values,
    lambda x: torch.cat(x.chunk(2)[::-1]).T[1:, 2],
    lambda x: x[index(x, 2, 0, -1)],
    lambda x: x[x > 0],
    lambda x: x.gather(1, index(x, 1, 1, 1, 1).unsqueeze(1)),
    lambda x: x.index_select(0, index(x, 3, 1)),
    lambda x: x.sort(stable=True).values,
    lambda x: x.bfloat16() * 0.3 + 0.5,
    lambda x: dlops.torch.broadcast_to(x[0], x.shape) * x,
    lambda x: x[torch.randperm(4).to(x.device)],
]
OUTSIDE = [
    lambda x: x / 3,
    lambda x: x.add(x, alpha=0.3),
    lambda x: x.bfloat16() + 0.3,
    lambda x: x.abs().sqrt(),
    lambda x: x.cumsum(0),
    lambda x: x.softmax(1),
    lambda x: x @ x.T,
    lambda x: x + torch.randn_like(x),
    lambda x: x[0] * x,
    lambda x: x[index(x, 3, -1)],
    lambda x: x.gather(1, index(x, 1, 1).unsqueeze(0)),
    lambda x: x.index_select(0, index(x, 1, 1)),
    lambda x: x.index_select(0, index(x, 1, 2)) * 1e-40,
    lambda x: x.round().topk(200).values,
    lambda x: x.gather(1, x.round().argsort()),
    lambda x: x * index(x, 0).index_put((index(x, 0, 0),), index(x, 1, 2)),
    lambda x: torch.div(3, x, rounding_mode="floor"),
]


def values_and_findings(function, device):
    torch.manual_seed(1)
    x = dlops.torch.init.normal_(torch.empty(4, 500, device=device)).requires_grad_()
    with audit() as findings:
        y = function(x)
        y.backward(y.detach().sign())
    return (dlops.torch.checksum(y), dlops.torch.checksum(x.grad)), findings


@pytest.mark.parametrize("function", INSIDE)
def test_exact_ops_pass_and_have_the_cpus_bits(device, function):
    values, findings = values_and_findings(function, device)
    assert findings == []
    assert values == values_and_findings(function, "cpu")[0]


@pytest.mark.parametrize("function", OUTSIDE)
def test_other_ops_are_found(device, function):
    assert values_and_findings(function, device)[1] != []
