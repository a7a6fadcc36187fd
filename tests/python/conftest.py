import gc
import os

gc.set_threshold(100_000)  # before PyTorch's import, as in startup/sitecustomize.py
# Inductor would first try the C++ compiler on each instruction set, for longer than its test takes.
os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")

import pytest  # noqa: E402
import torch  # noqa: E402

import dlops.torch  # noqa: E402

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


def pytest_report_header():
    return f"PyTorch {torch.__version__}, dlops from {dlops.__path__[0]}"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


@pytest.fixture(params=[pytest.param("cuda", marks=needs_gpu)])
def gpu(request):
    return request.param


@pytest.fixture(autouse=True)
def default_settings():
    torch.manual_seed(0)
    dlops.set_policy("safe")
    dlops.set_math("native")
    yield
    dlops.torch.synchronize()
