"""Runs the program named by DLOPS_COMMAND as a user would. Each class is one CTest test."""

import json
import os
import re
import subprocess
import unittest
from functools import cache
from pathlib import Path

COMMAND = os.environ["DLOPS_COMMAND"]
FAULTY_COMMAND = os.environ["DLOPS_FAULTY_COMMAND"]
VERSION = os.environ["DLOPS_VERSION"]

NO_HEALTH = {
    "ecc_enabled": None,
    "ecc_enabled_after_reboot": None,
    "since_driver_load": {"corrected": None, "uncorrected": None},
    "lifetime": {"corrected": None, "uncorrected": None},
    "remapped_rows": None,
}


def environment(sees_gpus=False, **variables):
    """With none of the caller's DLOPS_ variables."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DLOPS_")}
    return inherited | ({} if sees_gpus else {"CUDA_VISIBLE_DEVICES": ""}) | variables


def run(flags, program=COMMAND, stdout=subprocess.PIPE, **variables):
    return subprocess.run(
        [program, *flags.split()],
        env=environment(**variables),
        stdout=stdout,
        stderr=subprocess.PIPE,
        text=True,
    )


def output_of(flags, program=COMMAND, **variables):
    result = run(flags, program, **variables)
    if result.returncode != 0:
        raise AssertionError(
            f"{result.args} ended with {result.returncode}: {result.stdout}{result.stderr}"
        )
    return result.stdout


@cache
def info(program=COMMAND, sees_gpus=False):
    return json.loads(output_of("info --json", program, sees_gpus=sees_gpus))


def safe_kernels(device):
    kernels = info()["kernels"]
    return [k for k in kernels if k["device"] == device and k["guarantee"] == "portable"]


def summary(output, device="cpu"):
    """The figures of a device's last line, by name."""
    match = re.search(rf"^{device} \(.+\): (.+), (\d+\.\d) s$", output, re.MULTILINE)
    counts = {name: int(count) for name, count in re.findall(r"(\w[a-z ]*) (\d+)", match[1])}
    return counts | {"seconds": float(match[2])}


def mismatches(output):
    """The pass, target and kernel of each."""
    pattern = (
        r'^cpu: MISMATCH in pass (\d+): target (\S+), op Fill, kernel (\S+), problem "0.1": '
        r"expected ([0-9a-f]{16}), found (?!\4)[0-9a-f]{16}$"
    )
    return sorted(match[:3] for match in re.findall(pattern, output, re.MULTILINE))


class Usage(unittest.TestCase):
    def assert_refused(self, flags, message):
        with self.subTest(flags):
            result = run(flags)
            self.assertEqual((result.returncode, result.stdout), (2, ""))
            self.assertIn(message, result.stderr)

    def test_version(self):
        self.assertEqual(output_of("--version"), f"dlops {VERSION}\n")

    def test_help(self):
        self.assertRegex(output_of("--help"), r"(?s)info.+selftest")
        self.assertRegex(output_of("selftest --help"), r"(?s)--seconds.+--device.+Exit status")

    def test_takes_one_subcommand_and_its_own_flags(self):
        self.assert_refused("", "Usage:")
        self.assert_refused("test", "test")
        self.assert_refused("info selftest", "selftest")
        self.assert_refused("selftest --json", "--json")

    def test_bad_seconds(self):
        for text in ["-1", "nan", "1000001", "5s", "0x10"]:
            self.assert_refused(f"selftest --seconds={text}", f"0 to 1000000, but got '{text}'")

    def test_bad_device(self):
        for text in ["gpu", "cuda:", "cuda:-1", "cuda:99999999999"]:
            self.assert_refused(f"selftest --device {text}", f"or cuda:N, but got '{text}'")

    def test_a_missing_gpu_is_an_error(self):
        self.assert_refused("selftest --device cuda", "dlops: cuda:0: ")
        self.assert_refused("selftest --device CUDA:010", "dlops: cuda:10: ")

    def test_lost_output_is_an_error(self):
        with Path("/dev/full").open("w") as full:
            for flags in ["info", "info --json"]:
                result = run(flags, stdout=full)
                self.assertEqual(result.returncode, 2)
                self.assertIn("cannot write", result.stderr)


class Info(unittest.TestCase):
    def test_versions(self):
        self.assertEqual(info()["version"], VERSION)
        self.assertGreaterEqual(info()["numerics_version"], 1)
        for library in ["Highway", "fmt", "spdlog"]:
            self.assertRegex(info()["libraries"][library], r"^\d+\.\d+\.\d+$")

    def test_the_cpu_has_no_health(self):
        (cpu,) = info()["devices"]
        self.assertEqual((cpu["device"], cpu["error"]), ("cpu", None))
        self.assertIn(info()["cpu_targets"][0], cpu["name"])
        self.assertEqual(cpu["health"], NO_HEALTH | {"notes": ["Only a GPU reports its health."]})

    def test_every_op_has_a_safe_cpu_kernel(self):
        ops = {kernel["op"] for kernel in info()["kernels"]}
        self.assertIn("Gemm", ops)
        self.assertEqual({kernel["op"] for kernel in safe_kernels("cpu")}, ops)

    def test_the_text_says_what_the_json_does(self):
        text = output_of("info")
        self.assertIn(f"dlops {VERSION}, numerics version {info()['numerics_version']}\n", text)
        self.assertIn(f"CPU targets: {' '.join(info()['cpu_targets'])}\n", text)
        for name, version in info()["libraries"].items():
            self.assertIn(f"  {name} {version}\n", text)
        self.assertRegex(text, r"ECC: +not supported\n")
        self.assertEqual(
            [row.split() for row in text.split("guarantee\n")[1].splitlines()],
            [
                [k["op"], k["name"], k["device"], k["math"], k["guarantee"]]
                for k in info()["kernels"]
            ],
        )


class Selftest(unittest.TestCase):
    def assert_passes(self, flags, **variables):
        output = output_of(flags, **variables)
        counts = summary(output)
        self.assertEqual(counts["kernels"], len(safe_kernels("cpu")))
        self.assertEqual((counts["not tested"], counts["passes"], counts["wrong"]), (0, 1, 0))
        self.assertIn(f"cpu ({', '.join(info()['cpu_targets'])})", output)
        self.assertTrue(output.endswith("\npassed\n"), output)

    def test_every_kernel_gives_the_known_answers(self):
        self.assert_passes("selftest", OMP_NUM_THREADS="3")

    def test_the_environment_changes_nothing(self):
        self.assert_passes(
            "selftest --device cpu --seconds 0",
            OMP_NUM_THREADS="1",
            DLOPS_POLICY="bad",
            DLOPS_MATH="bad",
            DLOPS_CPU_TARGET="bad",
            DLOPS_VERIFY="bad",
        )


class Soak(unittest.TestCase):
    def test_lasts_as_long_as_asked_and_adds_the_large_product(self):
        once = summary(output_of("selftest"))
        soak = summary(output_of("selftest --seconds 1"))
        self.assertGreaterEqual(soak["seconds"], 1)
        added = 0 if info()["cpu_targets"] == ["scalar"] else 1
        self.assertEqual(soak["answers"], soak["passes"] * (once["answers"] + added))


class Faults(unittest.TestCase):
    """On the broken machine of faults.cpp."""

    def test_a_wrong_bit_and_an_unwritten_output_are_found(self):
        # The GPU's error must not hide the mismatch.
        result = run("selftest", FAULTY_COMMAND, FAULT="wrong")
        self.assertEqual(result.returncode, 1)
        self.assertIn("dlops: cuda:0: ", result.stderr)
        targets = info()["cpu_targets"]
        expected = [("1", target, "idle") for target in targets]
        expected.append(("1", targets[-1], "wrong.on.last.target"))
        self.assertEqual(mismatches(result.stdout), sorted(expected))
        self.assertEqual(summary(result.stdout)["wrong"], len(expected))
        self.assertTrue(result.stdout.endswith("\nFAILED\n"))

    def test_a_soak_reports_a_late_fault_once_and_counts_it_each_time(self):
        for seconds in [0.1, 0.5, 2.5, 12.5]:  # until the machine manages three passes
            result = run(f"selftest --device cpu --seconds {seconds}", FAULTY_COMMAND, FAULT="late")
            counts = summary(result.stdout)
            if counts["passes"] >= 3:
                break
        targets = info()["cpu_targets"]
        self.assertEqual(result.returncode, 1)
        self.assertEqual(mismatches(result.stdout), sorted(("2", t, "tiring") for t in targets))
        self.assertEqual(counts["wrong"], (counts["passes"] - 1) * len(targets))

    def test_a_soak_reports_a_fault_before_it_ends(self):
        command = [FAULTY_COMMAND, "selftest", "--device", "cpu", "--seconds", "60"]
        with subprocess.Popen(
            command, env=environment(FAULT="late"), stdout=subprocess.PIPE, text=True
        ) as soak:
            first = soak.stdout.readline()
            soak.kill()
            self.assertNotIn("FAILED", soak.stdout.read())
        self.assertIn("MISMATCH in pass 2", first)

    def test_a_kernel_that_takes_no_problem_is_named(self):
        output = output_of("selftest --device cpu", FAULTY_COMMAND, FAULT="refuses")
        self.assertIn("cpu: not tested: op Fill, kernel fussy: it takes nothing\n", output)
        self.assertEqual(summary(output)["not tested"], 1)
        self.assertTrue(output.endswith("passed, apart from the kernels that were not tested\n"))

    def test_a_kernel_that_throws_is_named(self):
        result = run("selftest --device cpu", FAULTY_COMMAND, FAULT="throws")
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertRegex(result.stderr, r"op Fill, kernel throwing, .+: it fell off the bus\n")

    def test_a_gpu_that_cannot_be_opened_is_an_error_but_the_cpu_is_tested(self):
        result = run("selftest", FAULTY_COMMAND)
        self.assertEqual(result.returncode, 2)
        self.assertIn("dlops: cuda:0: ", result.stderr)
        self.assertEqual(summary(result.stdout)["wrong"], 0)
        self.assertNotIn("passed", result.stdout)

    def test_such_a_gpu_still_shows_its_health(self):
        _, gpu = info(FAULTY_COMMAND)["devices"]
        self.assertEqual((gpu["device"], gpu["name"]), ("cuda:0", None))
        readings = {
            "ecc_enabled": False,
            "since_driver_load": {"corrected": 0, "uncorrected": 3},
            "remapped_rows": {"corrected": 2, "uncorrected": 0, "pending": False, "failed": True},
            "notes": ["This GPU keeps no lifetime counts."],
        }
        self.assertEqual(gpu["health"], NO_HEALTH | readings)

        text = re.sub(" +", " ", output_of("info", FAULTY_COMMAND))
        for line in [
            f"cuda:0: error: {gpu['error']}",
            " ECC: off",
            " corrected errors since driver load: 0",
            " uncorrected errors since driver load: 3",
            " remapped rows: 2 for corrected errors, 0 for uncorrected; one has FAILED",
            " note: This GPU keeps no lifetime counts.",
        ]:
            self.assertIn(f"\n{line}\n", text)


class Gpu(unittest.TestCase):
    def setUp(self):
        self.gpus = info(sees_gpus=True)["devices"][1:]
        if not self.gpus:
            self.skipTest("there is no GPU")

    def test_info_names_each_gpu_and_explains_absent_readings(self):
        for index, gpu in enumerate(self.gpus):
            self.assertEqual((gpu["device"], gpu["error"]), (f"cuda:{index}", None))
            self.assertTrue(gpu["name"])
            self.assertTrue(gpu["health"]["ecc_enabled"] is not None or gpu["health"]["notes"])

    def test_every_kernel_that_fits_gives_the_known_answers(self):
        output = output_of("selftest --device cuda", sees_gpus=True)
        self.assertNotRegex(output, r"(?m)^cpu")
        # The known answers of the tensor cores are Hopper's, which other GPUs do not give.
        names = "tensor_cores|mma|wgmma|gathered|relayed|direct"
        tensor_cores = rf"kernel cuda\.({names})\S*: its arithmetic is not Hopper's"
        for reason in re.findall(r": not tested: (.+)", output):
            self.assertRegex(reason, f"this GPU|{tensor_cores}")
        for gpu in self.gpus:
            counts = summary(output, gpu["device"])
            self.assertEqual(counts["kernels"] + counts["not tested"], len(safe_kernels("cuda")))
            self.assertEqual(counts["wrong"], 0)


if __name__ == "__main__":
    unittest.main()
