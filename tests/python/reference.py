"""Holds a converted module or a function to PyTorch's own in float64."""

import copy
import itertools
import random

import torch
from torch.nn.utils.rnn import PackedSequence
from torch.utils._pytree import tree_leaves, tree_map_only

import dlops.torch


def sweep(limit=None, **choices):
    """Every combination of the choices, or a seeded sample of them."""
    cases = [dict(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]
    return cases if limit is None else random.Random(0).sample(cases, limit)


def scattered(*shape):
    """Normal values, at times with unusual strides."""
    kind = int(torch.randint(3, ()))
    if kind == 0 or not shape:
        return torch.randn(shape)
    if kind == 1:
        return torch.randn(shape[::-1]).permute(*reversed(range(len(shape))))
    return torch.randn(*shape[:-1], 2 * shape[-1] + 1)[..., 1::2]


def moved(tensor, device, dtype):
    """A leaf with the same strides."""
    dtype = dtype if tensor.is_floating_point() else tensor.dtype
    leaf = torch.empty_strided(tensor.shape, tensor.stride(), device=device, dtype=dtype)
    return leaf.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


def dense(tensor):
    return tensor.to_dense() if tensor.is_sparse else tensor


def results(function, inputs, device, dtype):
    """The outputs, the parameters and all gradients, under a seeded upstream gradient."""
    inputs = tree_map_only(torch.Tensor, lambda each: moved(each, device, dtype), inputs)
    outputs = function(*inputs)
    outputs = [
        each.data if isinstance(each, PackedSequence) else each
        for each in tree_leaves(outputs, is_leaf=lambda each: isinstance(each, PackedSequence))
    ]
    generator = torch.Generator().manual_seed(1)
    upstream = [(torch.randint(-8, 9, y.shape, generator=generator) / 4).to(y) for y in outputs]
    leaves = [each for each in tree_leaves(inputs) if getattr(each, "requires_grad", False)]
    parameters = list(function.parameters()) if isinstance(function, torch.nn.Module) else []
    torch.autograd.backward(outputs, upstream)
    gradients = [each.grad for each in leaves + parameters if each.requires_grad]
    return [each.detach().cpu() for each in outputs + parameters + gradients]


def assert_same_bits(found, wanted):
    for one, other in zip(found, wanted, strict=True):
        assert one.shape == other.shape
        assert dlops.torch.checksum(one) == dlops.torch.checksum(other)


def assert_matches(stock, inputs, device, ours=None, case=None):
    """On a GPU, the results must also have the CPU's bits."""

    def our_results(where):
        function = ours or dlops.torch.convert(copy.deepcopy(stock).to(where))
        return results(function, inputs, where, torch.float32)

    found = our_results(device)
    if device != "cpu":
        assert_same_bits(found, our_results("cpu"))
    exact = copy.deepcopy(stock).double() if isinstance(stock, torch.nn.Module) else stock
    packed = tree_map_only(torch.Tensor, torch.Tensor.contiguous, inputs)
    for one, wanted in zip(found, results(exact, packed, "cpu", torch.float64), strict=True):
        assert (one.dtype, one.layout) == (torch.float32, wanted.layout), case
        torch.testing.assert_close(
            dense(one).double(),
            dense(wanted),
            rtol=2e-5,
            atol=1e-5,
            equal_nan=True,
            msg=lambda text: f"{case}: {text}",
        )
