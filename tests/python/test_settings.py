import threading

import pytest
import torch

import dlops.torch


def policies_of(function):
    return [each.policy for each in dlops.explain(function)]


def test_a_scope_governs_the_backward_of_what_ran_inside_it(device):
    first, second = (dlops.torch.Linear(8, 8, device=device) for _ in range(2))
    x = torch.randn(4, 8, device=device)
    with dlops.policy("FAST"):
        assert dlops.current_policy() == "fast"
        hidden = first(x)
    assert policies_of(second(hidden).sum().backward) == ["safe", "fast"]

    loss = first(x).sum()
    with dlops.policy("fast"):
        assert policies_of(loss.backward) == ["safe"]


def test_a_scope_wins_over_the_process_and_stays_on_its_thread():
    dlops.set_policy("fast")
    seen = []
    with pytest.raises(KeyError), dlops.policy("safe"):
        thread = threading.Thread(target=lambda: seen.append(dlops.current_policy()))
        thread.start()
        thread.join()
        seen += policies_of(lambda: dlops.torch.tanh(torch.ones(1)))
        raise KeyError
    assert seen == ["fast", "safe"]
    assert policies_of(lambda: dlops.torch.tanh(torch.ones(1))) == ["fast"]


def test_math_picks_the_arithmetic():
    x = torch.randn(4, 64).bfloat16()
    with dlops.math("hopper"):
        assert dlops.current_math() == "hopper"
        (explanation,) = dlops.explain(dlops.torch.matmul, x, x.T)
    assert (explanation.op, explanation.kernel) == ("Gemm", "cpu.hopper_bf16")
    assert (explanation.guarantee, explanation.math) == ("portable", "hopper")
    assert explanation.kernel in str(explanation)
    assert explanation.passed_over
    assert dlops.explain(dlops.torch.matmul, x, x.T)[0].math == "ieee"


@pytest.mark.parametrize("setter", [dlops.set_policy, dlops.set_math])
@pytest.mark.parametrize("name", ["quick", "", None])
def test_an_unknown_name_is_refused(setter, name):
    with pytest.raises(ValueError, match=f"must be one of .*, not {name!r}"):
        setter(name)


def test_tuning_files(tmp_path):
    assert not dlops.load_tuning(tmp_path / "absent.json")
    dlops.save_tuning(tmp_path / "choices.json")
    dlops.clear_tuning()
    assert dlops.load_tuning(tmp_path / "choices.json")


def test_health(device):
    health = dlops.device_health(torch.device(device))
    assert health.ecc_enabled is not None or health.notes
    if device == "cpu":
        assert health.lifetime == dlops.ErrorCounts(corrected=None, uncorrected=None)
    with pytest.raises(ValueError, match="tpu"):
        dlops.device_health("tpu")
    with pytest.raises(dlops.DeviceError):
        dlops.device_health(99)
