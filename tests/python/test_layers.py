"""Each layer's options, against float64."""

import weakref

import pytest
import torch
from reference import assert_matches, scattered, sweep
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence

import dlops.torch


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
def test_linear(device):
    for case in sweep(
        lead=[(), (0,), (5,), (2, 3, 4)],
        sizes=[(1, 1), (37, 9), (300, 65), (0, 3), (3, 0)],
        bias=[False, True],
        input_grad=[False, True],
    ):
        x = scattered(*case["lead"], case["sizes"][0]).requires_grad_(case["input_grad"])
        assert_matches(nn.Linear(*case["sizes"], case["bias"]), [x], device, case=case)


def test_frozen_weights_get_no_gradient(device):
    for module, x in [(nn.Linear(4, 3), torch.randn(2, 4)), (nn.LSTM(4, 3), torch.randn(5, 2, 4))]:
        next(module.parameters()).requires_grad_(False)
        assert_matches(module, [x], device)


def test_a_frozen_layer_saves_no_input():
    layer, x = dlops.torch.Linear(3, 3).requires_grad_(False), torch.ones(2, 3, requires_grad=True)
    for product in layer, lambda h: dlops.torch.matmul(h, layer.weight.T):
        h = x * 1
        h += product(h)
        (gradient,) = torch.autograd.grad(h.sum(), x)
        torch.testing.assert_close(gradient[0], 1 + layer.weight.sum(0))


def test_embedding(device):
    for case in sweep(
        150,
        shape=[(), (0,), (90,), (3, 4, 5)],
        dtype=[torch.int32, torch.int64],
        padding_idx=[None, 0, -2],
        max_norm=[None, 1.5],
        norm_type=[2.0, 1.0, 3.0],
        form=[{}, {"scale_grad_by_freq": True}, {"sparse": True}],
    ):
        if case["shape"] == () and "sparse" in case["form"]:
            case["padding_idx"] = None  # PyTorch fails on the three together
        options = {name: case[name] for name in ("padding_idx", "max_norm", "norm_type")}
        ids = torch.randint(11, case["shape"], dtype=case["dtype"])
        assert_matches(nn.Embedding(11, 7, **options, **case["form"]), [ids], device, case=case)


def test_a_gradient_large_enough_for_huge_pages():
    table = torch.empty(4099, 2051, requires_grad=True)
    dlops.torch.embedding(torch.tensor([0, 4098, 0]), table).sum().backward()
    wanted = torch.zeros(4099, 1)
    wanted[0], wanted[-1] = 2, 1
    assert torch.equal(table.grad, wanted.expand_as(table))


class UsesItsTableOften(nn.Module):
    def __init__(self, tied):
        super().__init__()
        self.table, self.bags = (
            nn.Embedding(11, 7, sparse=True),
            nn.EmbeddingBag(11, 7, sparse=True),
        )
        self.bags.weight, self.tied = self.table.weight, tied

    def forward(self, ids):
        uses = [self.table(row) for row in ids] + [self.bags(ids), self.table(ids[0]).detach()]
        return torch.cat([*uses, self.table.weight] if self.tied else uses)


@pytest.mark.parametrize("tied", [False, True])
def test_the_sparse_gradients_of_many_uses(device, tied):
    assert_matches(UsesItsTableOften(tied), [torch.randint(11, (90, 20))], device)


def test_each_backward_pass_gets_only_its_own_sparse_gradients():
    table = dlops.torch.Embedding(3, 1, sparse=True)
    seen = []
    table.weight.register_hook(lambda gradient: seen.append(gradient.to_dense().flatten().tolist()))
    first, second, third = (table(torch.tensor(row)).sum() for row in range(3))
    torch.autograd.grad(first + third, table.weight, retain_graph=True)
    assert table.weight.grad is None
    (second + third + table(torch.tensor(1)).sum()).backward()
    assert seen == [[1, 0, 1], [0, 2, 1]]

    weight = weakref.ref(table.weight)
    del table, first, second, third
    assert weight() is None


def bags_of(form, dtype):
    if form == "matrix":
        return torch.randint(11, (6, 5), dtype=dtype), None
    offsets = [0, 0, 4, 5, 5, 29] + [30] * (form == "last offset")
    return torch.randint(11, (30,), dtype=dtype), torch.tensor(offsets, dtype=dtype)


def test_embedding_bag(device):
    for case in sweep(
        mode=["sum", "weighted", "mean", "max"],
        form=["matrix", "offsets", "last offset"],
        dtype=[torch.int32, torch.int64],
        padding_idx=[None, -2],
        max_norm=[None, 1.5],
        sparse=[False, True],
    ):
        ids, offsets = bags_of(case["form"], case["dtype"])
        is_weighted = case["mode"] == "weighted"
        module = nn.EmbeddingBag(
            11,
            7,
            mode="sum" if is_weighted else case["mode"],
            include_last_offset=case["form"] == "last offset",
            padding_idx=case["padding_idx"],
            max_norm=case["max_norm"],
            sparse=case["sparse"] and case["mode"] != "max",
        )
        weights = scattered(*ids.shape).requires_grad_() if is_weighted else None
        assert_matches(module, [ids, offsets, weights], device, case=case)


@pytest.mark.parametrize("mode", ["sum", "mean"])
def test_embedding_bag_scales_by_frequency(device, mode):
    # Held to nn.Embedding, since nn.EmbeddingBag on the CPU divides by the wrong rows' counts.
    ids = torch.randint(11, (6, 5))

    def stock(ids, weight):
        rows = nn.functional.embedding(ids, weight, scale_grad_by_freq=True)
        return getattr(torch, mode)(rows, 1)

    def ours(ids, weight):
        return dlops.torch.embedding_bag(ids, weight, mode=mode, scale_grad_by_freq=True)

    assert_matches(stock, [ids, torch.randn(11, 7, requires_grad=True)], device, ours)


def test_embedding_bag_takes_jagged_ids(device):
    module = dlops.torch.EmbeddingBag(11, 7, device=device)
    ids, offsets = (each.to(device) for each in bags_of("last offset", torch.int64))
    jagged = torch.nested.nested_tensor_from_jagged(ids, offsets)
    assert torch.equal(module(jagged), module(ids, offsets[:-1]))


class OnPacked(nn.Module):
    def __init__(self, lstm, lengths, is_sorted):
        super().__init__()
        self.lstm, self.lengths, self.is_sorted = lstm, lengths, is_sorted

    def forward(self, x, state):
        packed = pack_padded_sequence(x, self.lengths, self.lstm.batch_first, self.is_sorted)
        y, state = self.lstm(packed, state)
        assert y.batch_sizes is packed.batch_sizes
        assert y.unsorted_indices is packed.unsorted_indices
        return y, state


@pytest.mark.filterwarnings("ignore:dropout option", "ignore:LSTM with projections")
def test_lstm(device):
    for case in sweep(
        160,
        form=["batched", "unbatched", "sorted", "unsorted"],
        num_layers=[1, 3],
        bias=[False, True],
        batch_first=[False, True],
        bidirectional=[False, True],
        proj_size=[0, 3],
        dropout=[0.0, 1.0, "evaluating"],
        has_state=[False, True],
    ):
        options = dict(case)
        form, has_state, dropout = (options.pop(name) for name in ("form", "has_state", "dropout"))
        module = nn.LSTM(5, 6, dropout=0.5 if dropout == "evaluating" else dropout, **options)
        module.train(dropout != "evaluating")
        batch = [] if form == "unbatched" else [4]
        x = scattered(*([*batch, 7] if case["batch_first"] else [7, *batch]), 5).requires_grad_()
        cells = case["num_layers"] * (1 + case["bidirectional"])
        widths = case["proj_size"] or 6, 6
        state = tuple(scattered(cells, *batch, width).requires_grad_() for width in widths)
        if form.endswith("sorted"):
            lengths = [7, 3, 3, 1] if form == "sorted" else [3, 1, 6, 3]
            module = OnPacked(module, lengths, form == "sorted")
        assert_matches(module, [x, state if has_state else None], device, case=case)


def test_lstm_saves_nothing_for_the_padding_of_a_packed_sequence(device):
    module = dlops.torch.LSTM(3, 8, num_layers=2, bidirectional=True).to(device)
    x = torch.ones(50, 4, 3, device=device)
    sizes = []

    def note_size(tensor):
        sizes.append(tensor.shape)
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note_size, lambda tensor: tensor):
        module(pack_padded_sequence(x, [50, 3, 2, 1]))
    assert (56 * (4 * 5 * 8 + 2 * 8),) in sizes


def test_lstm_draws_each_samples_dropout_whether_packed_or_not(device):
    module = dlops.torch.LSTM(5, 6, 2, dropout=0.5, device=device)
    x = torch.randn(7, 3, 5, device=device)
    torch.manual_seed(1)
    whole, _ = module(x)
    torch.manual_seed(1)
    packed, _ = module(pack_padded_sequence(x, [2, 7, 4], enforce_sorted=False))
    padded, _ = nn.utils.rnn.pad_packed_sequence(packed)
    assert torch.equal(padded[:2], whole[:2])
    assert not torch.equal(module.eval()(x)[0], whole)


def test_lstm_with_dropout_has_the_gradient_of_its_own_masks(device):
    module = dlops.torch.LSTM(3, 4, 3, dropout=0.4, device=device)
    x, direction = torch.randn(2, 5, 2, 3, device=device)

    def total(x):
        torch.manual_seed(1)
        return module(x)[0].double().sum()

    (gradient,) = torch.autograd.grad(total(x.requires_grad_()), x)
    slope = (total(x + 0.01 * direction) - total(x - 0.01 * direction)) / 0.02
    assert slope.item() == pytest.approx((gradient * direction).sum().item(), rel=0.02, abs=1e-4)


@pytest.mark.parametrize("p", [0.0, 0.3, 1.0])
@pytest.mark.parametrize("inplace", [False, True])
def test_dropout(device, p, inplace):
    module = dlops.torch.Dropout(p, inplace)
    ones = torch.ones(50, 200, device=device, requires_grad=True)
    x = ones.clone()
    torch.manual_seed(5)
    y = module(x)
    y.sum().backward()
    assert (y is x) == (inplace or p == 0)
    assert (y == 0).float().mean().item() == pytest.approx(p, abs=0.02)
    assert torch.all(y[y != 0] == 1 / (1 - p if p < 1 else 1))
    assert torch.equal(ones.grad, y)
    torch.manual_seed(5)
    assert torch.equal(module(torch.ones(200, 50).T), y.cpu())
    assert torch.equal(module(torch.ones(50, 200)), y.cpu()) == (p in (0, 1))
    assert module.eval()(x) is x


def test_initial_weights_have_pytorchs_distributions_and_fixed_bits(device):
    modules = nn.ModuleList(
        [
            dlops.torch.Linear(100, 200, device=device),
            dlops.torch.Embedding(500, 40, padding_idx=3, device=device),
            dlops.torch.EmbeddingBag(500, 40, device=device),
            dlops.torch.LSTM(30, 25, proj_size=20, device=device),
        ]
    )
    linear, embedding, bag, lstm = modules
    for weight, bound in [(linear.weight, 0.1), (linear.bias, 0.1), (lstm.weight_hr_l0, 0.2)]:
        assert 0.9 * bound < weight.abs().max() <= bound
    for table in embedding, bag:
        assert table.weight.std().item() == pytest.approx(1, abs=0.03)
    assert not embedding.weight[3].any()
    assert dlops.torch.checksum(modules) == 0x3C934C9B85C9A78F


def test_init_follows_a_generator_and_leaves_the_default_one(device):
    before = torch.get_rng_state()
    for fill in dlops.torch.init.uniform_, dlops.torch.init.normal_:
        here = fill(torch.empty(9, 4, device=device), 2, 3, torch.Generator().manual_seed(3))
        there = fill(torch.empty(4, 9).T, 2, 3, torch.Generator().manual_seed(3))
        assert torch.equal(here.cpu(), there)
        assert here.mean().item() == pytest.approx(2.25, abs=1.5)
    assert torch.equal(torch.get_rng_state(), before)
