"""The ops under PyTorch's other machinery."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from models import loss_and_gradients, new_ids, new_model
from reference import assert_same_bits
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils.checkpoint import checkpoint

import dlops.torch


def assert_gives_the_eager_bits(wrap, device, batch=4):
    model, ids = new_model(device), new_ids(device, batch)
    wanted = loss_and_gradients(model, lambda: model(ids))
    assert_same_bits(loss_and_gradients(model, lambda: wrap(model)(ids)), wanted)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_autocast(device, dtype):
    model, ids = new_model(device), new_ids(device)
    dtypes = []
    model.lstm.register_forward_hook(lambda _, __, output: dtypes.append(output[0].dtype))
    model.decoder.register_forward_hook(lambda _, __, output: dtypes.append(output.dtype))
    found = loss_and_gradients(model, torch.autocast(device, dtype)(lambda: model(ids)))
    assert dtypes == [dtype, dtype]
    wanted = loss_and_gradients(model, lambda: model(ids))
    torch.testing.assert_close(found, wanted, rtol=0.05, atol=0.01)
    assert not torch.equal(found[0], wanted[0])


def test_autocast_saves_no_copy_of_a_weight():
    saved, x = [], torch.ones(1, 8, requires_grad=True)
    with torch.autocast("cpu"), torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: _):
        dlops.torch.Linear(8, 8)(x)
        dlops.torch.LSTM(8, 8)(x)
    weights = [each for each in saved if each.shape in ((8, 8), (32, 8))]
    assert [each.dtype for each in weights] == [torch.float32] * 3


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_16_bit_model(device, dtype):
    model, ids = new_model(device), new_ids(device)
    wanted = [each.to(dtype) for each in loss_and_gradients(model, lambda: model(ids))]
    found = loss_and_gradients(model.to(dtype), lambda: model(ids))
    torch.testing.assert_close(found, wanted, rtol=0.05, atol=0.02)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_inference_has_the_bits_of_training(device, mode):
    model, ids = new_model(device).eval(), new_ids(device)
    with mode():
        found = model(ids)
    assert not found.requires_grad
    assert torch.equal(found, model(ids))


def test_the_backward_pass_can_run_twice(device):
    model = new_model(device)
    loss = model(new_ids(device))
    first = torch.autograd.grad(loss, list(model.parameters()), retain_graph=True)
    assert_same_bits(first, torch.autograd.grad(loss, list(model.parameters())))


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("policy", ["safe", "fast"])
def test_recomputation_draws_the_same_masks(device, reentrant, policy):
    model, ids = new_model(device), new_ids(device)
    one = torch.ones((), device=device, requires_grad=True)

    @dlops.policy(policy)
    def recomputed():
        return checkpoint(lambda one: model(ids) * one, one, use_reentrant=reentrant)

    compare = assert_same_bits if policy == "safe" else torch.testing.assert_close
    compare(loss_and_gradients(model, recomputed), loss_and_gradients(model, lambda: model(ids)))


@pytest.mark.parametrize("wants_gradient", [False, True])
@pytest.mark.parametrize(
    "disguise",
    [
        pytest.param(lambda x: torch._neg_view(-x), id="lazily negated"),
        pytest.param(lambda x: TwoTensor(x, x.clone()), id="wrapper subclass"),
    ],
)
def test_a_tensor_that_is_not_just_its_memory(device, disguise, wants_gradient):
    def results_of(x):
        y = dlops.torch.tanh(x.requires_grad_(wants_gradient))
        return [y, *torch.autograd.grad(y, x, x)] if wants_gradient else [y]

    x = torch.randn(5, device=device)
    for found, wanted in zip(results_of(disguise(x)), results_of(x), strict=True):
        assert torch.equal(getattr(found, "b", found), wanted)


def test_the_profiler_sees_each_op_once():
    x = torch.ones(3, requires_grad=True)
    with torch.autograd.profiler.profile() as profile:
        dlops.torch.tanh(x).sum().backward()
    names = [event.name for event in profile.function_events if event.name.startswith("dlops::")]
    assert names == ["dlops::activation", "dlops::activation_backward"]


@pytest.fixture
def compiled():
    torch.compiler.reset()
    return lambda function, **options: torch.compile(function, fullgraph=True, **options)


def test_inductor(device, compiled):
    assert_gives_the_eager_bits(compiled, device)


def test_compiled_with_changing_sizes(device, compiled):
    for batch in 4, 7:
        assert_gives_the_eager_bits(
            lambda model: compiled(model, backend="aot_eager", dynamic=True), device, batch
        )


def test_compiled_on_a_packed_sequence(device, compiled):
    lstm = dlops.torch.LSTM(3, 4, bidirectional=True, device=device)
    x = torch.randn(5, 3, 3, device=device)
    runs = compiled(lstm, backend="aot_eager"), lstm
    for lengths in [2, 5, 3], [5, 1, 1], [5, 5, 5]:  # their sum is symbolic from the second on
        packed = torch.nn.utils.rnn.pack_padded_sequence(x, lengths, enforce_sorted=False)
        found, wanted = (
            loss_and_gradients(lstm, lambda run=run, packed=packed: run(packed)[0].data.sum())
            for run in runs
        )
        assert_same_bits(found, wanted)


def test_compiled_recomputation(device, compiled):
    def wrap(model):
        return compiled(
            lambda ids: checkpoint(model, ids, use_reentrant=False), backend="aot_eager"
        )

    assert_gives_the_eager_bits(wrap, device)


def test_compiled_dropouts_of_one_tensor_differ(device, compiled):
    def both(x):
        return torch.stack([dlops.torch.dropout(x), dlops.torch.dropout(x)])

    function = compiled(both, backend="aot_eager")
    x = torch.ones(100, device=device, requires_grad=True)
    masks = torch.cat([function(x), function(x)])
    assert len(masks.unique(dim=0)) == 4


def test_compiled_code_follows_the_scope(compiled):
    def inside(x):
        with dlops.policy("fast"):
            return dlops.torch.tanh(x)

    x = torch.ones(3, requires_grad=True)
    plain = compiled(dlops.torch.tanh, backend="aot_eager")
    for function, scope, wanted in [
        (plain, contextlib.nullcontext(), "safe"),
        (plain, dlops.policy("fast"), "fast"),
        (compiled(inside, backend="aot_eager"), contextlib.nullcontext(), "fast"),
    ]:
        with scope:
            y = function(x)
        assert [each.policy for each in dlops.explain(y.sum().backward)] == [wanted]
        assert dlops.current_policy() == "safe"


def test_compiled_sparse_gradients_need_a_graph_break(compiled):
    module, ids = dlops.torch.Embedding(5, 2, sparse=True), torch.tensor([1, 1])
    with pytest.raises(RuntimeError, match="sparse"):
        compiled(module, backend="aot_eager")(ids)
    torch.compile(module, backend="aot_eager")(ids).sum().backward()
    assert module.weight.grad.to_dense()[1].tolist() == [2, 2]


class Products(torch.utils.data.Dataset):
    def __init__(self):
        self.matrix = dlops.torch.init.normal_(torch.empty(300, 300))

    def __len__(self):
        return 2

    def __getitem__(self, index):
        torch.set_num_threads(2)
        return dlops.torch.matmul(self.matrix, self.matrix + index)


@pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:.*fork")
def test_forked_loader_workers():
    threads, data = torch.get_num_threads(), Products()
    try:
        wanted = [data[0], data[1]]
        loader = torch.utils.data.DataLoader(
            data, batch_size=None, num_workers=2, multiprocessing_context="fork", timeout=60
        )
        assert_same_bits(list(loader), wanted)
    finally:
        torch.set_num_threads(threads)


def test_threads_get_their_serial_results(device):
    model = new_model(device).eval()

    def loss_of(seed):
        return model(new_ids(device, seed=seed)).item()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(loss_of, range(40))) == list(map(loss_of, range(40)))
