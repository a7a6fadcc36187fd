import importlib.metadata
import pickle
from pathlib import Path

import pytest
from programs import output_of

import dlops.torch

FOLDER = Path(dlops.__file__).parent


def test_it_is_typed_and_has_one_version():
    assert (FOLDER / "py.typed").exists()
    assert dlops.__version__ == importlib.metadata.version("dlops")


@pytest.mark.parametrize("package", [dlops, dlops.torch])
def test_public_classes_have_a_docstring_and_a_public_path(package):
    for name in package.__all__:
        if isinstance(kind := getattr(package, name), type):
            assert kind.__doc__, name
            assert kind.__module__ == package.__name__
            assert pickle.loads(pickle.dumps(kind)) is kind


def test_it_loads_nothing_of_the_systems_but_the_c_and_cpp_run_times(tmp_path):
    (tmp_path / "libdlops.so").write_text("another build")
    script = """
def libraries():
    return {line.split()[-1] for line in open("/proc/self/maps") if "/lib" in line}
before = libraries()
import dlops
print(*libraries() - before)
"""
    loaded = [Path(file) for file in output_of("-c", script, LD_LIBRARY_PATH=str(tmp_path)).split()]
    assert FOLDER / "lib" / "libdlops.so" in loaded
    outside = {file.name.split(".")[0] for file in loaded if not file.is_relative_to(FOLDER)}
    assert {name for name in outside if name.startswith("lib")} <= {"libstdc++", "libgcc_s", "libm"}
