"""The examples pass a strict audit, and their checksums are the same everywhere."""

import gzip
import importlib
import re
import sys

import pytest
import torch
from programs import EXAMPLES, output_of

SMALL_LM = "word_lm.py --hidden 40 --vocabulary 300 --batch 8 --window 9 --steps 21"
SHARDED = f"{SMALL_LM} --shards 4"
CHECKSUMS = {
    SHARDED: "58f265f19aad509c",
    SMALL_LM: "b175a5b545b53944",
    "recommender.py --steps 41": "3e3121a90dbb5cae",
    "tagger.py --steps 21": "f76e17c19afa2796",
}
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
}
NO_VECTORS = {
    "ATEN_CPU_CAPABILITY": "default",
    "MKL_ENABLE_INSTRUCTIONS": "SSE4_2",
    "ONEDNN_MAX_CPU_ISA": "SSE41",
    "DLOPS_CPU_TARGET": "scalar",
}


# Starting PyTorch takes longer than the training, so one interpreter runs several programs.
IN_TURN = """
import runpy, sys
folder, *commands = sys.argv[1:]
sys.path.insert(0, folder)
for command in commands:
    sys.argv = command.split()
    runpy.run_path(f"{folder}/{sys.argv[0]}", run_name="__main__")
"""


def checksums_in(output):
    *runs, _ = re.split(r"checksum: (\w+)", output)
    for progress in runs[::2]:
        losses = [float(loss) for loss in re.findall(r"loss (\S+)", progress)]
        assert losses[-1] < 0.9 * losses[0]
    return runs[1::2]


def commands_with(flags):
    return [f"{command} {flags} --audit" for command in CHECKSUMS]


def assert_checksums(flags, **variables):
    output = output_of("-c", IN_TURN, EXAMPLES, *commands_with(flags), **variables)
    assert checksums_in(output) == list(CHECKSUMS.values())


def test_checksums_on_the_cpu(monkeypatch, capsys):
    """In this interpreter, since it needs no variables."""
    monkeypatch.setattr(
        sys, "argv", ["", str(EXAMPLES), *commands_with("--device cpu --threads 2")]
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    threads = torch.get_num_threads()
    try:
        exec(IN_TURN, {})
    finally:
        torch.set_num_threads(threads)
    assert checksums_in(capsys.readouterr().out) == list(CHECKSUMS.values())


@pytest.mark.parametrize(("threads", "variables"), [(1, AVX2), (2, NO_VECTORS)])
def test_checksums_with_fewer_instructions(threads, variables):
    assert_checksums(f"--device cpu --threads {threads}", **variables)


def test_checksums_on_the_gpu(gpu):
    assert_checksums(f"--device {gpu}")


def test_shards_under_torchrun(device):
    program, *flags = f"{SHARDED} --device {device} --audit".split()
    output = output_of(EXAMPLES / program, *flags, ranks=2 if device == "cpu" else 1)
    assert checksums_in(output) == [CHECKSUMS[SHARDED]]


def test_a_text_file(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    read_words, text = importlib.import_module("word_lm").read_words, tmp_path / "text"
    text.write_bytes("\ufeffto be\r\nor to be\n".encode())
    words, vocabulary = read_words(text)
    assert (words.tolist(), vocabulary) == ([0, 1, 2, 3, 0, 1, 2], 4)
    text.write_bytes(gzip.compress(b"to be"))
    with pytest.raises(SystemExit, match="is not UTF-8 text"):
        read_words(text)
