"""Runs the program named by TRAIN_MLP as a user would. Each class is one CTest test."""

import gzip
import os
import re
import tempfile
import unittest
from pathlib import Path

from idx_files import (
    HEIGHT,
    TEST_COUNT,
    TEST_IMAGES,
    TEST_LABELS,
    TRAIN_COUNT,
    TRAIN_IMAGES,
    TRAIN_LABELS,
    WIDTH,
    good_files,
    idx,
    write_files,
)
from programs import checksum, losses, output_of, run_command

GOOD = good_files()


def run(flags, files=None, **variables):
    """Runs with `files` as the data."""
    command = [os.environ["TRAIN_MLP"], *flags.split()]
    with tempfile.TemporaryDirectory() as folder:
        if files is not None:
            write_files(Path(folder), files)
            command += ["--data", folder]
        return run_command(command, **variables)


def train(flags, files=None, **variables):
    return output_of(run(flags, files, **variables))


def accuracy(output):
    return float(re.fullmatch(r"test accuracy: (\d\.\d{4})", output.splitlines()[-2])[1])


def both_checksums(flags, **variables):
    images = train(f"--epochs 2 {flags}", GOOD, **variables)
    synthetic = train(f"--synthetic --steps 2 {flags}", **variables)
    return checksum(images), checksum(synthetic)


class Training(unittest.TestCase):
    def test_learns_the_images(self):
        self.assertLess(accuracy(train("--steps 0", GOOD)), 0.5)
        self.assertGreater(accuracy(train("--epochs 8", GOOD)), 0.95)

    def test_fast_policy_learns_too(self):
        output = train("--epochs 8 --policy fast", GOOD)
        self.assertIn("policy: fast", output.lower())
        self.assertGreater(accuracy(output), 0.95)

    def test_policy_flag_wins_over_the_environment(self):
        for flags, policy in (("", "fast"), ("--policy SAFE", "safe")):
            output = train(f"--synthetic --steps 0 {flags}", DLOPS_POLICY="fast")
            self.assertIn(f"policy: {policy}", output.lower())

    def test_synthetic_loss_falls_and_has_no_accuracy(self):
        first, later = train("--synthetic --steps 1"), train("--synthetic --steps 5")
        self.assertLess(losses(later)[5], losses(first)[1])
        self.assertNotIn("accuracy", later)

    def test_steps_stops_early_on_the_same_schedule(self):
        whole, part = train("--epochs 4", GOOD), train("--epochs 4 --steps 5", GOOD)
        self.assertEqual(list(losses(whole)), [2, 4, 6, 8])
        self.assertEqual(list(losses(part)), [2, 4, 5])
        self.assertEqual(losses(part)[4], losses(whole)[4])
        self.assertNotEqual(checksum(part), checksum(whole))

    def test_steps_past_the_end_changes_nothing(self):
        whole, capped = train("--epochs 1", GOOD), train("--epochs 1 --steps 99", GOOD)
        self.assertEqual(checksum(capped), checksum(whole))


class Reproducibility(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.expected = both_checksums("--device cpu --threads 1")

    def test_replays_give_the_weights_of_direct_calls(self):
        """The checksums are those of loops with no graph."""
        self.assertEqual(self.expected, ("047f6e7ef288230a", "4922876b6dce681a"))

    def test_threads(self):
        for threads in (2, 3):
            with self.subTest(threads=threads):
                self.assertEqual(both_checksums(f"--device cpu --threads {threads}"), self.expected)

    def test_cpu_targets(self):
        features = set(Path("/proc/cpuinfo").read_text().split())
        needs = {"scalar": set(), "avx2": {"avx2", "fma"}, "avx512": {"avx512vl", "avx512dq"}}
        for target in (name for name in needs if needs[name] <= features):
            with self.subTest(target=target):
                banner = train("--device cpu --synthetic --steps 0", DLOPS_CPU_TARGET=target)
                self.assertIn(target, banner)
                checksums = both_checksums("--device cpu", DLOPS_CPU_TARGET=target)
                self.assertEqual(checksums, self.expected)

    def test_another_seed_gives_other_weights(self):
        self.assertFalse(set(both_checksums("--device cpu --seed 1")) & set(self.expected))


class Narrow(unittest.TestCase):
    def test_each_dtype_learns(self):
        for dtype in ("bf16", "f16"):
            output = train(f"--device cpu --epochs 8 --dtype {dtype}", GOOD)
            self.assertGreater(accuracy(output), 0.95)

    def test_a_replay_has_its_own_checksum_on_any_threads(self):
        def checksum_of(flags, **variables):
            return checksum(
                train(f"--device cpu --steps 1 --dtype bf16 {flags}", GOOD, **variables)
            )

        replayed = checksum_of("--math hopper --threads 1")
        self.assertEqual(checksum_of("--threads 3", DLOPS_MATH="hopper"), replayed)
        self.assertNotEqual(checksum_of("--math ieee", DLOPS_MATH="hopper"), replayed)

    def test_f16_reports_skipped_steps(self):
        output = train("--device cpu --synthetic --steps 2 --dtype f16")
        self.assertIn("steps skipped for overflow: 0\n", output)

    def test_a_bad_choice_is_named(self):
        for flag in ("--dtype", "--math"):
            result = run(f"--synthetic {flag} fp8")
            self.assertEqual(result.returncode, 2)
            self.assertIn(f"{flag}: fp8", result.stderr)


class Gpu(unittest.TestCase):
    def setUp(self):
        if train("--synthetic --steps 0").startswith("device: CPU"):
            self.skipTest("there is no GPU")

    def assert_devices_agree(self, flags):
        gpu = both_checksums(f"--device cuda {flags}")
        self.assertEqual(gpu, both_checksums(f"--device cpu {flags}"))

    def test_gives_the_weights_of_the_cpu(self):
        self.assert_devices_agree("")

    def test_16_bits_give_the_weights_of_the_cpu(self):
        probe = run("--device cuda --synthetic --steps 1 --dtype bf16 --math hopper")
        is_hopper = "is not Hopper's" not in probe.stderr
        for dtype in ("bf16", "f16"):
            for math in ("ieee", "hopper") if is_hopper else ("ieee",):
                with self.subTest(dtype=dtype, math=math):
                    self.assert_devices_agree(f"--dtype {dtype} --math {math}")


class FileNames(unittest.TestCase):
    def test_every_spelling_gives_one_checksum(self):
        expected = checksum(train("--epochs 1", GOOD))
        gzipped = {name: gzip.compress(content) for name, content in GOOD.items()}
        dot_gz = {f"{name}.gz": content for name, content in gzipped.items()}
        spellings = {
            "gzipped": dot_gz,
            "plain beside gzipped": GOOD | dot_gz,
            "gzipped without .gz": gzipped,
            "unpacked by a browser": {f"{name}.gz": content for name, content in GOOD.items()},
            "dotted": {name.replace("-idx", ".idx"): content for name, content in GOOD.items()},
            "upper case": {name.upper(): content for name, content in dot_gz.items()},
        }
        for spelling, files in spellings.items():
            with self.subTest(spelling):
                self.assertEqual(checksum(train("--epochs 1", files)), expected)


class BadFiles(unittest.TestCase):
    def assert_refused(self, name, content, cause):
        """`content` replaces the file `name`; None removes it."""
        files = {key: value for key, value in (GOOD | {name: content}).items() if value is not None}
        result = run("--device cpu", files)
        self.assertEqual(result.returncode, 1, result.stderr)
        self.assertRegex(result.stderr, rf"\Atrain_mlp: .*/{name}: {cause}.*\n\Z")
        self.assertNotIn("checksum", result.stdout)

    def test_missing_folder(self):
        result = run("--data no-such-folder")
        self.assertEqual(result.returncode, 1)
        self.assertIn("no-such-folder: cannot open the data folder", result.stderr)

    def test_missing_file(self):
        for name in GOOD:
            self.assert_refused(name, None, "no such file")

    def test_truncated_header(self):
        for size in (0, 3, 15):
            self.assert_refused(TRAIN_IMAGES, GOOD[TRAIN_IMAGES][:size], "truncated: .* header")

    def test_truncated_values(self):
        cause = f"truncated: .* {TEST_COUNT} bytes, but only {TEST_COUNT - 1}"
        self.assert_refused(TEST_LABELS, GOOD[TEST_LABELS][:-1], cause)

    def test_extra_values(self):
        self.assert_refused(TEST_LABELS, GOOD[TEST_LABELS] + b"\0", ".* but more follow")

    def test_truncated_gzip(self):
        packed = gzip.compress(GOOD[TRAIN_IMAGES])
        for size in (5, len(packed) // 2, len(packed) - 1):
            self.assert_refused(TRAIN_IMAGES, packed[:size], "truncated: the gzip data")

    def test_corrupt_gzip(self):
        packed = gzip.compress(GOOD[TRAIN_IMAGES])
        compression_method, crc = 2, -8
        for position in (compression_method, crc):
            damaged = bytearray(packed)
            damaged[position] ^= 0xFF
            self.assert_refused(TRAIN_IMAGES, damaged, "the gzip data is corrupt")

    def test_wrong_magic(self):
        self.assert_refused(TRAIN_IMAGES, b"<html>404</html>", "wrong magic number 0x3c68746d")
        self.assert_refused(TRAIN_IMAGES, GOOD[TRAIN_LABELS], "wrong magic .*0x801.*0x803")

    def test_absurd_sizes(self):
        most = 2**32 - 1
        self.assert_refused(TRAIN_IMAGES, idx((most, most, most), b""), f".*{most}.* the limit")
        self.assert_refused(TRAIN_IMAGES, idx((most, 4, 4), b"x"), "truncated: .* only 1 follow")

    def test_empty_set(self):
        self.assert_refused(TRAIN_IMAGES, idx((0, HEIGHT, WIDTH), b""), "empty: it holds 0 images")
        self.assert_refused(TEST_IMAGES, idx((TEST_COUNT, 0, WIDTH), b""), f"empty: .* 0 x {WIDTH}")

    def test_counts_differ(self):
        cause = f"it holds {TEST_COUNT} labels, but .*{TRAIN_IMAGES} holds {TRAIN_COUNT} images"
        self.assert_refused(TRAIN_LABELS, GOOD[TEST_LABELS], cause)

    def test_image_sizes_differ(self):
        turned = idx((TEST_COUNT, WIDTH, HEIGHT), bytes(TEST_COUNT * WIDTH * HEIGHT))
        cause = f"its images are {WIDTH} x {HEIGHT}, but .*{TRAIN_IMAGES} are {HEIGHT} x {WIDTH}"
        self.assert_refused(TEST_IMAGES, turned, cause)

    def test_label_out_of_range(self):
        cause = f"the label at index {TEST_COUNT - 1} is 10, outside 0 to 9"
        self.assert_refused(TEST_LABELS, GOOD[TEST_LABELS][:-1] + bytes([10]), cause)


class BadFlags(unittest.TestCase):
    def test_message_names_the_flag_and_the_value(self):
        for flags in (
            "--device tpu",
            "--policy quick",
            "--threads -1",
            "--threads 5000",
            "--epochs 0",
            "--epochs 1.5",
            "--steps -3",
            "--steps ten",
            "--seed -1",
            f"--seed {2**64}",
            "--unknown",
        ):
            with self.subTest(flags):
                result = run(flags)
                self.assertEqual(result.returncode, 2)
                for word in flags.split():
                    self.assertIn(word, result.stderr)

    def test_synthetic_takes_no_data(self):
        result = run("--synthetic", GOOD)
        self.assertEqual(result.returncode, 2)
        self.assertRegex(result.stderr, "--data excludes --synthetic|--synthetic excludes --data")

    def test_cuda_without_a_gpu(self):
        result = run("--synthetic --device cuda", CUDA_VISIBLE_DEVICES="")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stderr, "(?i)cuda")

    def test_leading_zeros_are_decimal(self):
        self.assertEqual(max(losses(train("--steps 010", GOOD))), 10)


class FashionMnist(unittest.TestCase):
    @unittest.skipUnless(
        Path("/usr/share/datasets/fashion-mnist").is_dir(), "dataset-fashion-mnist is not installed"
    )
    def test_defaults_reach_the_promised_accuracy(self):
        self.assertGreaterEqual(accuracy(train("")), 0.89)


if __name__ == "__main__":
    unittest.main()
