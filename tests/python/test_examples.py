"""The examples pass a strict audit, and their checksums are the same everywhere."""

import gzip
import re

import pytest
from programs import EXAMPLES, output_of, run_python

SMALL_LM = "word_lm.py --hidden 40 --vocabulary 300 --batch 8 --window 9 --steps 21"
CHECKSUMS = {
    SMALL_LM: "b175a5b545b53944",
    "recommender.py --steps 41": "3e3121a90dbb5cae",
    "tagger.py --steps 21": "f76e17c19afa2796",
}
SHARDED = f"{SMALL_LM} --shards 4", "58f265f19aad509c"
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


def checksum_of(command, **options):
    program, *flags = command.split()
    output = output_of(EXAMPLES / program, *flags, "--audit", **options)
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses[-1] < 0.9 * losses[0]
    (checksum,) = re.findall(r"^checksum: (\w+)$", output, re.MULTILINE)
    return checksum


@pytest.mark.parametrize("command", CHECKSUMS)
@pytest.mark.parametrize(("threads", "variables"), [(2, {}), (1, AVX2), (2, NO_VECTORS)])
def test_checksums_on_the_cpu(command, threads, variables):
    found = checksum_of(f"{command} --device cpu --threads {threads}", **variables)
    assert found == CHECKSUMS[command]


@pytest.mark.parametrize("command", CHECKSUMS)
def test_checksums_on_the_gpu(command, gpu):
    assert checksum_of(f"{command} --device {gpu}") == CHECKSUMS[command]


def test_shards_under_torchrun(device):
    command, wanted = SHARDED
    assert checksum_of(f"{command} --device {device}", ranks=2 if device == "cpu" else 1) == wanted


def test_a_text_file(tmp_path):
    text, program = tmp_path / "text", EXAMPLES / "word_lm.py"
    text.write_bytes("\ufeffto be\r\nor not to be\r\n".encode() + b"to be\nor not to be\n" * 20)
    flags = ["--text", text, "--hidden", 4, "--batch", 2, "--steps", 1, "--device", "cpu"]
    first_loss = float(re.search(r"loss (\S+)", output_of(program, *flags))[1])
    assert first_loss == pytest.approx(1.609, abs=0.15)  # the log of five words
    text.write_bytes(gzip.compress(b"to be"))
    assert "is not UTF-8 text" in run_python(program, *flags).stderr
