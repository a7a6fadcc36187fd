import copy
import io
import math

import pytest
import torch
from reference import assert_same_bits, dense, sweep
from torch import nn

import dlops.torch
from dlops.torch import optim

pytestmark = pytest.mark.filterwarnings("ignore:Sparse invariant checks")

SHAPES = [(9, 4), (5,), ()]
CASES = {
    "SGD": sweep(
        momentum=[0, 0.9], dampening=[0, 0.3], weight_decay=[0, 0.1], maximize=[False, True]
    )
    + sweep(momentum=[0.9], nesterov=[True]),
    "AdamW": sweep(
        betas=[(0.9, 0.999), (0.0, 0.5)],
        weight_decay=[0, 0.1],
        amsgrad=[False, True],
        maximize=[False, True],
    ),
    "Adagrad": sweep(
        lr_decay=[0, 0.2],
        weight_decay=[0, 0.1],
        initial_accumulator_value=[0, 0.5],
        maximize=[False, True],
    ),
    "SparseAdam": sweep(betas=[(0.9, 0.999), (0.0, 0.5)], eps=[1e-8, 0.1], maximize=[False, True]),
}
FORMS = [("SGD", False), ("AdamW", False), ("Adagrad", False)]
FORMS += [("SGD", True), ("Adagrad", True), ("SparseAdam", True)]


def new_parameters(device="cpu", dtype=torch.float32, sparse=False):
    generator = torch.Generator().manual_seed(2)
    shapes = [(9, 4), (9, 2, 3), (9,)] if sparse else SHAPES
    values = [torch.randn(shape, generator=generator) for shape in shapes]
    return [nn.Parameter(each.to(device, dtype)) for each in values]


def take_steps(optimizer, steps, sparse=False, scheduler=None):
    """The second parameter misses every other step, and sparse gradients repeat rows."""
    parameters = [each for group in optimizer.param_groups for each in group["params"]]
    for step in steps:
        generator = torch.Generator().manual_seed(step)
        for index, parameter in enumerate(parameters):
            if sparse:
                rows = torch.randint(9, (1, 7), generator=generator)
                values = torch.randn(7, *parameter.shape[1:], generator=generator)
                gradient = torch.sparse_coo_tensor(rows, values, parameter.shape)
            else:
                gradient = torch.randn(parameter.shape, generator=generator)
            parameter.grad = None if index == 1 and step % 2 == 0 else gradient.to(parameter)
        optimizer.step()
        if scheduler is not None:
            scheduler.step()
    return [parameter.detach().cpu() for parameter in parameters]


def assert_close(found, wanted):
    torch.testing.assert_close(found, wanted, check_dtype=False, rtol=2e-5, atol=2e-6)


@pytest.mark.parametrize(("name", "sparse"), FORMS)
def test_steps_match_float64(device, name, sparse):
    def trained(of, where, dtype, options):
        optimizer = getattr(of, name)(new_parameters(where, dtype, sparse), lr=0.1, **options)
        return take_steps(optimizer, range(6), sparse)

    for options in CASES[name]:
        if sparse and options.get("weight_decay"):
            continue
        found = trained(optim, device, torch.float32, options)
        assert_close(found, trained(torch.optim, "cpu", torch.float64, options))
        assert_same_bits(found, trained(optim, "cpu", torch.float32, options))


@pytest.mark.parametrize("name", ["SGD", "Adagrad", "SparseAdam"])
@pytest.mark.parametrize("sparse_axes", [1, 2, 3])
def test_a_sparse_step_takes_a_permuted_parameter(device, name, sparse_axes):
    values = torch.arange(24.0, device=device).view(2, 3, 4).permute(2, 1, 0)
    parameters = [nn.Parameter(values.clone()), nn.Parameter(values.contiguous())]
    optimizer = getattr(optim, name)(parameters, lr=0.1)
    for _ in range(2):
        for parameter in parameters:
            parameter.grad = (values % 5).to_sparse(sparse_axes)
        optimizer.step()
    assert not parameters[0].is_contiguous()
    assert torch.equal(*parameters)
    assert not torch.equal(parameters[0], values)


@pytest.mark.parametrize("name", ["SGD", "AdamW"])
@pytest.mark.parametrize("lr_is_tensor", [False, True])
def test_schedulers_and_groups(device, name, lr_is_tensor):
    def trained(of, where):
        first, *others = new_parameters(where)
        lr = torch.tensor(0.1, device=where) if lr_is_tensor else 0.1
        optimizer = getattr(of, name)([first], lr=lr, foreach=False)
        optimizer.add_param_group({"params": others, "weight_decay": 0.3, "lr": copy.copy(lr) * 1})
        scheduler = torch.optim.lr_scheduler.OneCycleLR(optimizer, [0.1, 0.3], total_steps=9)
        return take_steps(optimizer, range(8), scheduler=scheduler)

    assert_close(trained(optim, device), trained(torch.optim, "cpu"))


def through_a_file(state):
    file = io.BytesIO()
    torch.save(state, file)
    return torch.load(io.BytesIO(file.getvalue()))


@pytest.mark.parametrize(("name", "sparse"), FORMS)
def test_checkpoints_go_both_ways(device, name, sparse):
    options = {"momentum": 0.9, "dampening": 0.3} if name == "SGD" else {}

    def resumed(before, after, dtype=torch.float32):
        parameters = new_parameters(device, dtype, sparse)
        optimizer = getattr(before, name)(parameters, lr=0.1, **options)
        take_steps(optimizer, range(3), sparse)
        if after is not None:
            saved = through_a_file(optimizer.state_dict())
            optimizer = getattr(after, name)(parameters)
            optimizer.load_state_dict(saved)
        return take_steps(optimizer, range(3, 6), sparse)

    for dtype in torch.float32, torch.bfloat16:
        assert_same_bits(resumed(optim, optim, dtype), resumed(optim, None, dtype))
    assert_close(resumed(optim, torch.optim), resumed(torch.optim, None))
    assert_close(resumed(torch.optim, optim), resumed(torch.optim, None))


def test_a_copy_goes_on_alike_and_alone(device):
    model = nn.ParameterList(new_parameters(device))
    optimizer = optim.AdamW(model.parameters())
    take_steps(optimizer, range(3))
    twin_model, twin = copy.deepcopy((model, optimizer))
    loaded = optim.AdamW(model.parameters())
    loaded.load_state_dict(optimizer.state_dict())
    before = dlops.torch.checksum(model, optimizer)
    assert dlops.torch.checksum(model, loaded) == before
    take_steps(twin, range(3, 6))
    assert dlops.torch.checksum(model, optimizer) == before
    take_steps(optimizer, range(3, 6))
    assert dlops.torch.checksum(model, optimizer) == dlops.torch.checksum(twin_model, twin)


def test_a_16_bit_gradient_steps_alike_whether_joined_or_merged():
    values = torch.randn(2, 500).bfloat16()
    joined = torch.sparse_coo_tensor([[0, 0]], values, (1, 500))
    merged = torch.sparse_coo_tensor([[0]], values[:1] + values[1:], (1, 500))

    def stepped(gradient):
        weight = nn.Parameter(torch.zeros(1, 500, dtype=torch.bfloat16))
        weight.grad = gradient
        optimizer = optim.Adagrad([weight])
        optimizer.step()
        return dlops.torch.checksum(weight, optimizer)

    assert stepped(joined) == stepped(merged)


def test_a_schedule_may_round_below_zero():
    def trained(of):
        optimizer = of.SGD(new_parameters(), lr=1e-3)
        scheduler = torch.optim.lr_scheduler.LinearLR(optimizer, end_factor=0.0)
        return take_steps(optimizer, range(7), scheduler=scheduler)

    assert_close(trained(optim), trained(torch.optim))


@pytest.mark.filterwarnings("ignore:optimizer contains a parameter group with duplicate")
def test_a_tied_parameter_counts_once_and_other_state_stays():
    weight = nn.Parameter(torch.zeros(2))
    weight.grad = torch.tensor([3.0, 4.0])
    assert dlops.torch.clip_grad_norm_([weight, weight], 10) == 5
    optimizer = optim.SGD([weight, weight], lr=1, momentum=0.5, dampening=0.5)
    optimizer.state["epoch"] = 3
    optimizer.step()
    optimizer.load_state_dict(optimizer.state_dict())
    optimizer.state[weight]["momentum_buffer"] = None  # so the next is a first step again
    optimizer.step()
    assert weight.tolist() == [-6, -8]
    assert optimizer.state["epoch"] == 3


def test_closure_and_hooks():
    weight = nn.Parameter(torch.tensor(3.0))
    optimizer = optim.SGD([weight], lr=0.25)
    calls = []
    optimizer.register_step_post_hook(lambda *_: calls.append(weight.item()))

    def closure():
        loss = weight * weight
        loss.backward()
        return loss

    with torch.no_grad():
        assert optimizer.step(closure) == 9
    assert calls == [1.5]


def test_autograd_notices_a_step_before_the_backward_pass():
    module = dlops.torch.Linear(2, 2)
    x = torch.ones(2, requires_grad=True)
    module(x).sum().backward()
    later = module(x).sum()
    optim.SGD(module.parameters()).step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        later.backward()


@pytest.mark.parametrize("fused", [None, True])
def test_grad_scaler(device, fused):
    weight = nn.Parameter(torch.ones(3, device=device))
    optimizer = optim.SGD([weight], lr=0.25, fused=fused)
    scaler = torch.amp.GradScaler(device)
    for factor in 1.0, math.inf, 1.0:
        optimizer.zero_grad()
        scaler.scale(weight.sum() * factor).backward()
        scaler.step(optimizer)
        scaler.update()
    assert weight.tolist() == [0.5] * 3


@pytest.mark.parametrize(
    ("make", "change", "message"),
    [
        (optim.AdamW, torch.Tensor.to_sparse, "SparseAdam does"),
        (
            lambda them: optim.Adagrad(them, weight_decay=0.1),
            torch.Tensor.to_sparse,
            "weight_decay",
        ),
        (lambda them: optim.SGD(them, differentiable=True), torch.clone, "differentiable"),
        (optim.SparseAdam, torch.clone, "dense"),
    ],
)
def test_a_refused_step_changes_nothing(make, change, message):
    first, second = (nn.Parameter(torch.ones(3)) for _ in range(2))
    first.grad, second.grad = torch.ones(3), change(torch.ones(3))
    with pytest.raises(dlops.Error, match=message):
        make([{"params": [first]}, {"params": [second]}]).step()
    assert first.tolist() == second.tolist() == [1, 1, 1]


@pytest.mark.parametrize("norm_type", [2, 1, "inf"])
@pytest.mark.parametrize("max_norm", [0.5, 1000])
@pytest.mark.parametrize("sparse", [False, True])
def test_clipping(device, norm_type, max_norm, sparse):
    ours, stock = new_parameters(device, sparse=sparse), new_parameters(sparse=sparse)
    ours[2] = nn.Parameter(ours[2].cpu())
    take_steps(optim.SGD(ours), [2], sparse)
    for parameter, twin in zip(ours, stock, strict=True):
        twin.grad = None if parameter.grad is None else dense(parameter.grad).cpu().clone()
    norm = dlops.torch.clip_grad_norm_(iter(ours), max_norm, norm_type)
    assert_close(norm.cpu(), nn.utils.clip_grad_norm_(stock, max_norm, norm_type))
    assert_close([dense(each.grad).cpu() for each in ours[::2]], [each.grad for each in stock[::2]])


def test_clipping_edge_cases():
    weight = nn.Parameter(torch.ones(2))
    assert dlops.torch.clip_grad_norm_(weight, 1) == 0
    weight.grad = torch.tensor([math.inf, 5])
    with pytest.raises(RuntimeError, match="non-finite"):
        dlops.torch.clip_grad_norm_(weight, 1, error_if_nonfinite=True)
    assert weight.grad.tolist() == [math.inf, 5]
    with pytest.raises(dlops.UnsupportedError, match="norm_type"):
        dlops.torch.clip_grad_norm_(weight, 1, 3)
