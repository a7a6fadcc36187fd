"""Streams, memory and graphs."""

import pytest
import torch
from models import loss_and_gradients, new_ids, new_model
from reference import assert_same_bits
from torch import nn

import dlops.torch
from dlops.torch import checksum, optim


def captured(step, warm_ups=2):
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(warm_ups):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = step()
    return graph, result


def test_a_training_step_has_the_cpus_bits(gpu):
    def found_on(device):
        model = new_model(device)
        return loss_and_gradients(model, lambda: model(new_ids(device)))

    assert_same_bits(found_on(gpu), found_on("cpu"))


def test_ops_run_on_the_current_stream_and_do_not_wait(gpu):
    x = torch.zeros(64, 64, device=gpu)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        dlops.torch.matmul(x.fill_(0), x)
        torch.cuda._sleep(500_000_000)
        y = dlops.torch.matmul(x.fill_(1), x)
        assert not torch.cuda.current_stream().query()
        assert torch.all(y == 64)


def test_scratch_comes_from_pytorchs_allocator(gpu):
    x = torch.ones(2 << 20, device=gpu)[::2]  # which the op packs into scratch
    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    dlops.torch.mse_loss(x, x)
    assert torch.cuda.max_memory_allocated() - before >= 4 * x.numel()
    assert torch.cuda.memory_allocated() == before


def test_tensors_on_two_devices_are_refused(gpu):
    with pytest.raises(ValueError, match="cpu"):
        dlops.torch.Linear(2, 2)(torch.ones(2, device=gpu))


def test_a_replayed_step_has_the_eager_bits(gpu):
    def trained(replays):
        model, ids = new_model(gpu, dropout=0.0), new_ids(gpu)
        rate = torch.tensor(0.01, device=gpu)
        optimizer = optim.AdamW(model.parameters(), lr=rate, capturable=True)

        def step():
            optimizer.zero_grad()
            model(ids).backward()
            dlops.torch.clip_grad_norm_(model.parameters(), 0.1)
            optimizer.step()

        again = captured(step)[0].replay if replays else (step(), step(), step)[2]
        for seed in range(3):
            ids.copy_(new_ids(gpu, seed=seed))
            rate.mul_(0.5)
            again()
        return checksum(model, optimizer)

    assert trained(True) == trained(False)


def test_a_first_step_cannot_be_captured(gpu):
    weight = nn.Parameter(torch.ones(3, device=gpu))
    weight.grad = torch.ones_like(weight)
    optimizer = optim.Adagrad([weight])
    with pytest.raises(dlops.UnsupportedError, match="one step before"):
        captured(lambda: (weight.grad.mul_(2), optimizer.step()), warm_ups=0)


def test_replayed_sparse_gradients_have_the_eager_bits(gpu):
    def trained(replays):
        table = dlops.torch.convert(nn.Embedding(20, 8, sparse=True).to(gpu), seed=1)
        optimizer, ids = optim.SparseAdam(table.parameters()), new_ids(gpu)

        def step():
            optimizer.zero_grad()
            dlops.torch.sum(dlops.torch.tanh(table(ids))).backward()
            optimizer.step()

        again = captured(step)[0].replay if replays else (step(), step(), step)[2]
        for seed in range(3):
            ids.copy_(new_ids(gpu, seed=seed))
            again()
        return checksum(table, optimizer)

    assert trained(True) == trained(False)


def test_each_replay_draws_new_masks_from_the_seed(gpu):
    x = torch.ones(200, device=gpu, requires_grad=True)

    def step():
        y = dlops.torch.dropout(x)
        return y, torch.autograd.grad(y.sum(), x)[0]

    graph, (y, gradient) = captured(step)
    masks = []
    for seed in 1, None, 1:
        if seed is not None:
            torch.manual_seed(seed)
        graph.replay()
        assert torch.equal(y, gradient)
        masks.append(y.tolist())
    assert masks[0] == masks[2] != masks[1]


def test_a_replays_bad_id_is_raised_and_skips_the_step(gpu):
    model, ids = new_model(gpu), new_ids(gpu)
    optimizer = optim.SGD(model.parameters(), lr=0.1)

    def step():
        optimizer.zero_grad()
        model(ids).backward()
        optimizer.step()

    graph, _ = captured(step)
    before = checksum(model)
    ids[0, 0] = 99
    graph.replay()
    with pytest.raises(IndexError, match="99"):
        dlops.torch.synchronize()
    assert checksum(model) == before
    ids[0, 0] = 9
    graph.replay()
    assert checksum(model) != before


def test_a_compiler_that_replays_draws_the_eager_masks(gpu):
    torch.compiler.reset()
    model, ids = new_model(gpu), new_ids(gpu)

    def losses_of(function):
        torch.manual_seed(1)
        losses = []
        for _ in range(5):
            model.zero_grad()
            loss = function(ids)
            loss.backward()
            losses.append((loss.item(), checksum(model.lstm.weight_hh_l0.grad)))
        return losses

    wanted = losses_of(model)
    assert losses_of(torch.compile(model, fullgraph=True, mode="reduce-overhead")) == wanted


@pytest.mark.parametrize(("dtype", "width"), [(torch.float32, 8), (torch.bfloat16, 200)])
def test_a_table_used_many_times_has_the_cpus_bits(gpu, dtype, width):
    def trained(device):
        table = dlops.torch.convert(nn.Embedding(20, width, sparse=True).to(device, dtype), seed=1)
        optimizer = optim.Adagrad(table.parameters(), lr=0.5)
        for first in range(3):  # the gradients add up across these too
            rows = [table(new_ids(device, seed=first + use)) for use in range(120)]
            dlops.torch.sum(torch.stack(rows[::2]) * torch.stack(rows[1::2])).backward()
        optimizer.step()
        return checksum(table, optimizer)

    assert trained(gpu) == trained("cpu")


def test_fast_has_the_vendors_kernels(gpu):
    x = torch.randn(256, 256, device=gpu)
    with dlops.policy("fast"):
        (explanation,) = dlops.explain(dlops.torch.matmul, x, x)
        torch.testing.assert_close(dlops.torch.matmul(x, x), x @ x, rtol=1e-4, atol=1e-4)
    assert "cuda.cublas" in [explanation.kernel, *explanation.passed_over]
