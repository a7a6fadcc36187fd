"""The losses and the functions between layers, against float64."""

import functools

import pytest
import torch
from reference import assert_matches, scattered, sweep
from torch import nn

import dlops.torch

REDUCTIONS = ["none", "sum", "mean"]
CLASS_SHAPES = [(5,), (9, 5), (0, 5), (3, 5, 2, 4)]


def classes_for(shape):
    return torch.randint(5, () if len(shape) == 1 else shape[:1] + shape[2:])


def test_cross_entropy(device):
    for case in sweep(
        shape=CLASS_SHAPES,
        reduction=REDUCTIONS,
        weight=[None, torch.rand(5) + 0.1],
        label_smoothing=[0.0, 0.2],
        target=["classes", "some ignored", "probabilities"],
    ):
        shape, target = case.pop("shape"), case.pop("target")
        module = nn.CrossEntropyLoss(**case, ignore_index=2 if target == "some ignored" else -100)
        if target == "probabilities":
            target = torch.randn(shape).softmax(min(1, len(shape) - 1)).requires_grad_()
        else:
            target = classes_for(shape) if len(shape) > 1 else torch.tensor(1)
        assert_matches(module, [scattered(*shape).requires_grad_(), target], device, case=case)


def test_nll_loss(device):
    for case in sweep(
        shape=CLASS_SHAPES,
        reduction=REDUCTIONS,
        weight=[None, torch.rand(5) + 0.1],
        ignore_index=[-100, 2],
    ):
        shape = case.pop("shape")
        inputs = [scattered(*shape).requires_grad_(), classes_for(shape)]
        assert_matches(nn.NLLLoss(**case), inputs, device, case=case)


def test_bce_with_logits(device):
    for case in sweep(
        shape=[(4,), (0, 4), (3, 7, 4)],
        reduction=REDUCTIONS,
        weight=[None, torch.rand(4)],
        pos_weight=[None, torch.rand(4) * 3, torch.tensor([2])],
        scale=[1, 40],
    ):
        shape, scale = case.pop("shape"), case.pop("scale")
        inputs = [(scattered(*shape) * scale).requires_grad_(), torch.rand(shape).requires_grad_()]
        assert_matches(nn.BCEWithLogitsLoss(**case), inputs, device, case=case)


@pytest.mark.filterwarnings("ignore:Using a target size", "ignore:mse_loss broadcasts")
def test_mse_loss(device):
    shapes = [((), ()), ((0,), (0,)), ((3, 7), (3, 7)), ((6, 1), (6,))]
    for case in sweep(shapes=shapes, reduction=REDUCTIONS):
        inputs = [scattered(*shape).requires_grad_() for shape in case["shapes"]]
        assert_matches(nn.MSELoss(reduction=case["reduction"]), inputs, device, case=case)


def test_mse_loss_keeps_an_integer_target_whole_under_autocast():
    with torch.autocast("cpu"):
        assert dlops.torch.mse_loss(torch.tensor([1000.0]).bfloat16(), torch.tensor([1001])) == 1


def test_mse_loss_warns_when_it_broadcasts():
    with pytest.warns(UserWarning, match=r"\[6, 1\].*\[6\]"):
        dlops.torch.mse_loss(torch.zeros(6, 1), torch.zeros(6))


@pytest.mark.filterwarnings("ignore:Implicit dimension")
def test_activations(device):
    modules = [nn.Sigmoid(), nn.Tanh(), nn.GELU(), nn.GELU("tanh")]
    modules += [nn.LogSoftmax(dim) for dim in (None, 0, -1)]
    for case in sweep(module=modules, shape=[(), (0, 3), (2000,), (5, 6), (3, 4, 5)]):
        x = (scattered(*case["shape"]) * 3).requires_grad_()
        assert_matches(case["module"], [x], device, case=case)


@pytest.mark.parametrize("name", ["sum", "mean"])
def test_reductions(device, name):
    cases = sweep(
        shape=[(3, 4, 5), (2, 0, 3), (1, 300, 1)],
        dim=[None, 0, 1, -1, (0, 2), (2, 1), ()],
        keepdim=[False, True],
    )
    for case in cases + sweep(shape=[()], dim=[None, 0, -1], keepdim=[False, True]):
        x = scattered(*case.pop("shape")).requires_grad_()
        stock, ours = (functools.partial(getattr(of, name), **case) for of in (torch, dlops.torch))
        assert_matches(stock, [x], device, ours, case)


def test_broadcast_to(device):
    for shape in [(), (5,), (4, 1), (3, 1, 5), (3, 4, 5)]:
        stock, ours = (
            lambda x, of=of: of.broadcast_to(x, (3, 4, 5)) * 1 for of in (torch, dlops.torch)
        )
        assert_matches(stock, [scattered(*shape).requires_grad_()], device, ours, shape)


def test_matmul_and_bmm(device):
    for case in sweep(
        a=[(6,), (4, 6), (0, 6), (3, 4, 6), (2, 1, 4, 6)],
        b=[(6,), (6, 5), (3, 6, 5), (1, 6, 5), (2, 3, 6, 1)],
        wanted=[(True, True), (True, False), (False, True)],
    ):
        shapes = zip((case["a"], case["b"]), case["wanted"], strict=True)
        inputs = [scattered(*shape).requires_grad_(wanted) for shape, wanted in shapes]
        assert_matches(torch.matmul, inputs, device, dlops.torch.matmul, case)
    for terms in 0, 300:
        inputs = [scattered(3, 4, terms) / 4, scattered(3, terms, 5)]
        assert_matches(torch.bmm, [x.requires_grad_() for x in inputs], device, dlops.torch.bmm)
