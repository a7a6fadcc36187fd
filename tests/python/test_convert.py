import copy
import inspect
import io
import pickle

import pytest
import torch
from models import Model, new_ids, new_model
from torch import nn
from torch.nn.utils import parametrizations, parametrize

import dlops.torch
from dlops.torch import checksum, convert

MODULES = [name for name in dlops.torch.__all__ if name[0].isupper() and hasattr(nn, name)]


class Doubled(nn.Linear):
    def forward(self, x):
        return 2 * super().forward(x)


def ops_of(module, *inputs):
    return [each.op for each in dlops.explain(module, *inputs)]


def saved_and_loaded(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("name", MODULES)
def test_modules_are_subclasses_with_the_same_arguments(name):
    ours, stock = getattr(dlops.torch, name), getattr(nn, name)
    assert issubclass(ours, stock)
    assert inspect.signature(ours.__init__) == inspect.signature(stock.__init__)
    assert list(inspect.signature(ours.forward).parameters) == list(
        inspect.signature(stock.forward).parameters
    )
    sizes = (3, 4) if hasattr(stock, "reset_parameters") else ()
    ours(*sizes).load_state_dict(stock(*sizes).state_dict())
    assert type(convert(stock(*sizes))) is ours


def test_parameters_ties_and_hooks_stay():
    model = Model().eval()
    calls = []
    model.lstm.register_forward_hook(lambda *_: calls.append("forward"))
    model.decoder.register_full_backward_hook(lambda *_: calls.append("backward"))
    parameters, before = list(model.parameters()), checksum(model, per_tensor=True)
    wanted = model(new_ids())
    assert convert(convert(model)) is model
    assert all(a is b for a, b in zip(parameters, model.parameters(), strict=True))
    assert model.decoder.weight is model.embedding.weight
    assert checksum(model, per_tensor=True) == before
    found = model(new_ids())
    found.backward()
    torch.testing.assert_close(found, wanted)
    assert calls == ["forward", "forward", "backward"]


def test_a_seed_fixes_the_weights_and_leaves_the_generator(device):
    first, second = Model().to(device), Model()
    state = torch.get_rng_state()
    assert checksum(convert(first, seed=3)) == checksum(convert(second, seed=3))
    assert torch.equal(torch.get_rng_state(), state)
    assert checksum(convert(second, seed=4)) != checksum(first)
    assert first.embedding.weight.std() > 0.8

    torch.manual_seed(3)
    assert checksum(dlops.torch.LSTM(3, 4)) == checksum(convert(nn.LSTM(3, 4), seed=3))


def test_a_seed_keeps_frozen_weights_and_names_those_it_cannot_draw():
    table = torch.randn(4, 3)
    model = nn.Sequential(
        nn.Embedding.from_pretrained(table.clone()), nn.LayerNorm(3), nn.Conv1d(3, 2, 1)
    )
    with pytest.warns(UserWarning, match=r"for 2\.weight, 2\.bias\. "):
        convert(model, seed=1)
    assert torch.equal(model[0].weight, table)


def test_a_subclass_keeps_its_forward():
    module, x = Doubled(3, 2), torch.randn(3)
    wanted = module(x)
    for twin in convert(module), copy.deepcopy(module), saved_and_loaded(module):
        assert isinstance(twin, Doubled)
        assert ops_of(twin, x) == ["DenseForward"]
        torch.testing.assert_close(twin(x), wanted)
    assert ops_of(Doubled(3, 2), x) == []


def test_a_stored_subclass_opens_by_the_name_that_its_pickle_holds():
    stored = f"cdlops.torch._convert\nnew_converted\n(c{__name__}\nDoubled\ntR.".encode()
    assert type(pickle.loads(stored)) is type(convert(Doubled(3, 2)))


def test_a_subclass_keeps_its_own_initial_weights():
    class Zeroed(nn.Linear):
        def reset_parameters(self):
            nn.init.zeros_(self.weight)

    assert not convert(Zeroed(3, 2, bias=False), seed=1).weight.any()


def test_a_transformers_inference_runs_its_converted_layers():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    encoder = convert(nn.TransformerEncoder(layer, 1)).eval()
    padding = torch.tensor([[False, False, True]])
    with torch.no_grad():
        assert ops_of(encoder, torch.randn(1, 3, 8), None, padding) == ["DenseForward"] * 2


def test_parametrized_and_lazy_modules():
    x = torch.randn(5, 3)
    lstm = parametrizations.weight_norm(nn.LSTM(3, 2), "weight_hh_l0")
    wanted = lstm(x)
    torch.testing.assert_close(convert(lstm)(x), wanted)
    assert ops_of(lstm, x) == ["LstmForward"]
    parametrize.remove_parametrizations(lstm, "weight_hh_l0")
    assert type(lstm) is dlops.torch.LSTM

    lazy = convert(nn.LazyLinear(2))
    with pytest.raises(ValueError, match="lazy"):
        convert(lazy, seed=1)
    assert ops_of(lazy, x) == ["FillUniform", "FillUniform", "DenseForward"]
    assert type(lazy) is dlops.torch.Linear


def test_copies_and_files_give_the_same_loss(device):
    model, ids = new_model(device).eval(), new_ids(device)
    for twin in copy.deepcopy(model), saved_and_loaded(model):
        assert type(twin.lstm) is dlops.torch.LSTM
        assert twin.decoder.weight is twin.embedding.weight
        assert torch.equal(twin(ids), model(ids))


def test_a_module_built_on_meta_is_filled_as_usual():
    module = dlops.torch.Linear(3, 4, device="meta")
    assert module(torch.empty(5, 3, device="meta")).shape == (5, 4)
    module.to_empty(device="cpu").reset_parameters()
    torch.manual_seed(0)
    assert checksum(module) == checksum(dlops.torch.Linear(3, 4))


def test_a_checksum_finds_the_tensor_that_differs(device):
    model = new_model(device)
    model.register_buffer("mask", torch.tensor([True, False]))
    optimizer = dlops.torch.optim.AdamW(model.parameters())
    model(new_ids(device)).backward()
    optimizer.step()
    whole, before = checksum(model, optimizer), checksum(model, optimizer, per_tensor=True)
    optimizer.state[model.decoder.bias]["exp_avg"].view(torch.int32)[3] ^= 1
    model.mask[1] = True
    after = checksum(model, optimizer, per_tensor=True)
    differing = [name for name in before if before[name] != after[name]]
    assert differing == ["mask", "optimizer.decoder.bias.exp_avg"]
    assert checksum(model, optimizer) != whole
    assert before["decoder.bias"] == checksum(model.decoder.bias.cpu())
    assert checksum(model.state_dict()) == checksum(model)
    assert len({checksum(torch.tensor([n], dtype=torch.uint64)) for n in (0, 1 << 40)}) == 2
