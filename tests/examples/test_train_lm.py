"""Runs the program named by TRAIN_LM as a user would. Each class is one CTest test."""

import gzip
import json
import os
import random
import re
import resource
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

from programs import checksum, environment, losses, output_of, run_command

WORDS = ("naïve", "café", "über", "日本", "🙂", "plain", "words")
LINES = random.Random(0)
# Two windows an epoch.
TEXT = "".join(" ".join(LINES.choices(WORDS, k=6)) + "\n" for _ in range(12))


def split_checkpoint(content):
    length = int.from_bytes(content[:8], "little")
    return json.loads(content[8 : 8 + length]), content[8 + length :]


def join_checkpoint(header, data):
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def validation_loss(output):
    return float(re.fullmatch(r"validation loss: (\d+\.\d{4})", output.splitlines()[-2])[1])


class Case(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory()
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)
        self.text = self.folder / "text.txt"
        self.text.write_bytes(TEXT.encode())
        self.checkpoint = self.folder / "run.safetensors"

    def command(self, flags, saves=False):
        words = flags.split()
        defaults = {"--hidden": "8", "--epochs": "3", "--device": "cpu"}
        words += [word for pair in defaults.items() if pair[0] not in words for word in pair]
        words += ["--checkpoint", self.checkpoint] * saves
        return [os.environ["TRAIN_LM"], "--text", self.text, *words]

    def train(self, flags="", saves=False, **variables):
        return output_of(run_command(self.command(flags, saves), **variables))

    def assert_refused(self, path, cause, flags="", saves=False):
        result = run_command(self.command(flags, saves))
        self.assertEqual(result.returncode, 1)
        self.assertIn(f"{path}: ", result.stderr)
        self.assertIn(cause, result.stderr)
        self.assertNotIn("weights checksum", result.stdout)


class Training(Case):
    def test_learns_a_repeating_text_and_continues_it(self):
        self.text.write_bytes("é日本\n".encode() * 40)
        self.assertGreater(validation_loss(self.train("--steps 0")), 1.2)
        output = self.train("--hidden 16 --layers 1 --epochs 150")
        self.assertLess(validation_loss(output), 0.3)
        self.assertGreater(output.count("  | é日本\n"), 50)

    def test_holds_out_the_last_tenth(self):
        self.text.write_bytes(b"ab" * 90 + b"c" * 20)
        first = self.train()
        self.text.write_bytes(b"ab" * 90 + b"ca" * 10)
        second = self.train()
        self.assertEqual(checksum(first), checksum(second))
        self.assertNotEqual(validation_loss(first), validation_loss(second))

    def test_threads_and_targets_give_one_checksum(self):
        expected = checksum(self.train("--threads 1"))
        self.assertEqual(checksum(self.train("--threads 3")), expected)
        self.assertEqual(checksum(self.train(DLOPS_CPU_TARGET="scalar")), expected)
        self.assertNotEqual(checksum(self.train("--seed 1")), expected)

    def test_replays_give_the_weights_of_direct_calls(self):
        """The checksum is that of a loop with no graph. The windows have 38 and 39 steps."""
        self.text.write_bytes(b"the quick brown fox " * 17 + b"jumps")
        self.assertEqual(checksum(self.train()), "bb47d3bf02e403b8")

    def test_steps_stops_early(self):
        self.assertEqual(list(losses(self.train())), [6])
        self.assertEqual(list(losses(self.train("--steps 4"))), [4])

    def test_needs_a_text_or_synthetic(self):
        program = os.environ["TRAIN_LM"]
        self.assertIn("--text or --synthetic is required", run_command([program]).stderr)
        output = output_of(run_command([program, "--synthetic", "--hidden", "4", "--steps", "1"]))
        self.assertEqual(list(losses(output)), [1])


class Texts(Case):
    def test_every_way_of_saving_gives_one_checksum(self):
        expected = checksum(self.train())
        ways = {
            "CRLF": TEXT.replace("\n", "\r\n").encode(),
            "CR": TEXT.replace("\n", "\r").encode(),
            "byte order mark": TEXT.encode("utf-8-sig"),
            "gzipped": gzip.compress(TEXT.encode()),
        }
        for way, content in ways.items():
            with self.subTest(way):
                self.text.write_bytes(content)
                self.assertEqual(checksum(self.train()), expected)

    def test_the_shortest_text_trains(self):
        self.text.write_bytes(b"a" * 20)
        self.assertEqual(validation_loss(self.train()), 0)

    def test_the_sample_stays_text(self):
        self.text.write_bytes(b"\x1b\x07\n" * 30)
        output = self.train()
        self.assertIn("\ufffd", output)
        self.assertNotRegex(output, "[\x1b\x07]")

    def test_a_bad_text_is_named(self):
        causes = [
            (b"", "too short"),
            (b"a" * 19, "19 characters"),
            ("un café, s'il vous plaît".encode("latin-1"), "0xe9 at offset 6"),
            (TEXT.encode("utf-16"), "not UTF-8"),
            ("plain words, and enough".encode("utf-16-le"), "not UTF-8"),
            (b"cut in the middle of a character: \xe6\x97", "not UTF-8"),
            (gzip.compress(TEXT.encode())[:-20], "truncated"),
        ]
        for content, cause in causes:
            with self.subTest(cause):
                self.text.write_bytes(content)
                self.assert_refused(self.text, cause)
        os.truncate(self.text, 2**30 + 1)
        self.assert_refused(self.text, "1 GiB")
        self.text.unlink()
        self.assert_refused(self.text, "No such file")
        self.text.mkdir()
        self.assert_refused(self.text, "directory")


class Checkpoints(Case):
    def test_a_run_in_pieces_ends_as_an_unbroken_one(self):
        expected = checksum(self.train())
        for steps in (0, 1, 2, 2, 5):
            self.train(f"--steps {steps}", saves=True)
        output = self.train("--threads 1", saves=True)
        self.assertIn("resuming after step 5\n", output)
        self.assertEqual(checksum(output), expected)
        self.assertEqual(checksum(self.train(saves=True)), expected)
        self.assertEqual(set(self.folder.iterdir()), {self.text, self.checkpoint})

    def test_saving_after_every_step_changes_no_report(self):
        saving = self.train("--epochs 30 --checkpoint-seconds 0", saves=True)
        plain = self.train("--epochs 30")
        self.assertEqual(list(losses(saving)), [50, 60])
        self.assertEqual((losses(saving), checksum(saving)), (losses(plain), checksum(plain)))

    def test_a_killed_run_resumes(self):
        command = self.command("--epochs 1000000 --checkpoint-seconds 0", saves=True)
        with subprocess.Popen(command, env=environment(), stdout=subprocess.DEVNULL) as process:
            while not self.checkpoint.exists() and process.poll() is None:
                time.sleep(0.002)
            process.kill()
        header, data = split_checkpoint(self.checkpoint.read_bytes())
        taken = int.from_bytes(data[slice(*header["adamw.step"]["data_offsets"])], "little")
        self.assertGreater(taken, 0)
        flags = f"--epochs 1000000 --steps {taken + 2}"
        self.assertEqual(checksum(self.train(flags, saves=True)), checksum(self.train(flags)))

    def test_a_failed_save_leaves_the_old_file(self):
        self.train("--steps 1", saves=True)
        before = self.checkpoint.read_bytes()

        def limit_file_size():
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

        result = subprocess.run(
            self.command("", saves=True),
            preexec_fn=limit_file_size,
            capture_output=True,
            text=True,
            env=environment(),
        )
        self.assertIn(f"{self.checkpoint}: cannot write: File too large", result.stderr)
        self.assertEqual(self.checkpoint.read_bytes(), before)
        self.assertEqual(set(self.folder.iterdir()), {self.text, self.checkpoint})

    def test_saving_keeps_a_link_and_the_permissions(self):
        target = self.folder / "target"
        self.checkpoint.symlink_to(target.name)
        self.train("--steps 1", saves=True)
        target.chmod(0o640)
        before = target.read_bytes()
        self.train(saves=True)
        self.assertNotEqual(target.read_bytes(), before)
        self.assertEqual(target.stat().st_mode & 0o777, 0o640)

    def test_holds_the_alphabet_and_keeps_added_metadata(self):
        self.train("--steps 1", saves=True)
        header, data = split_checkpoint(self.checkpoint.read_bytes())
        alphabet = data[slice(*header["alphabet"]["data_offsets"])].decode("utf-32-le")
        self.assertEqual(list(alphabet), sorted(set(TEXT)))
        header["__metadata__"]["note"] = 'my "best" run'
        self.checkpoint.write_bytes(join_checkpoint(header, data))
        self.train(saves=True)
        header, _ = split_checkpoint(self.checkpoint.read_bytes())
        self.assertEqual(header["__metadata__"]["note"], 'my "best" run')

    def test_format_1_opens(self):
        """The file was saved by these flags on this text."""
        self.text.write_bytes(b"ab" * 10)
        self.checkpoint.write_bytes((Path(__file__).parent / "format1.safetensors").read_bytes())
        output = self.train("--hidden 1 --layers 1 --steps 2", saves=True)
        self.assertIn("resuming after step 2\n", output)
        self.assertEqual(checksum(output), "e12a8b5e6a93fca0")


class BadCheckpoints(Case):
    def setUp(self):
        super().setUp()
        self.train("--steps 2", saves=True)
        self.good = self.checkpoint.read_bytes()

    def assert_left_alone(self, content, cause, flags=""):
        with self.subTest(cause):
            self.checkpoint.write_bytes(content)
            self.assert_refused(self.checkpoint, cause, flags, saves=True)
            self.assertEqual(self.checkpoint.read_bytes(), content)

    def edited(self, name, key, value):
        header, data = split_checkpoint(self.good)
        header[name][key] = value
        return join_checkpoint(header, data)

    def test_another_run(self):
        for flag, value in (("--seed", 1), ("--epochs", 4), ("--hidden", 9), ("--layers", 1)):
            self.assert_left_alone(self.good, f"its {flag} is", f"{flag} {value}")
        self.assert_left_alone(self.good, "at step 2", "--steps 1")
        self.assert_left_alone(self.edited("__metadata__", "numerics_version", "0"), "numerics")
        self.assert_left_alone(self.edited("__metadata__", "train_lm_format", "9\n"), r'"9\n"')
        self.text.write_bytes(TEXT.replace("plain", "plian").encode())
        self.assert_left_alone(self.good, "text_checksum")

    def test_damage(self):
        good = self.good
        self.assert_left_alone(b"", "truncated")
        self.assert_left_alone(good[:100], "within its header")
        self.assert_left_alone(good[:-1], "within its tensors")
        self.assert_left_alone(good + b"x", "bytes follow")
        self.assert_left_alone(TEXT.encode(), "not a safetensors file")
        self.assert_left_alone(good[:8] + b"?" + good[9:], "header")
        self.assert_left_alone(good[:-3] + bytes([good[-3] ^ 1]) + good[-2:], "checksum")
        self.assert_left_alone(join_checkpoint([], b""), "header")
        self.assert_left_alone(join_checkpoint({}, b""), "not a checkpoint of train_lm")
        self.assert_left_alone(self.edited("state.h", "shape", [1]), "state.h")
        self.assert_left_alone(self.edited("state.h", "dtype", "I32"), "state.h")
        self.assert_left_alone(self.edited("state.h", "data_offsets", [0, 8]), "overlap")

    def test_a_missing_folder_is_found_before_training(self):
        self.checkpoint = self.folder / "missing" / "run.safetensors"
        self.assert_refused(self.checkpoint, "cannot write", saves=True)
        self.assertEqual(losses(run_command(self.command("", saves=True)).stdout), {})

    def test_an_empty_name_is_refused(self):
        self.checkpoint = ""
        result = run_command(self.command("", saves=True))
        self.assertEqual((result.returncode, result.stdout), (2, ""))
        self.assertIn("--checkpoint: the name is empty", result.stderr)


class Narrow(Case):
    def test_each_dtype_learns(self):
        self.text.write_bytes("é日本\n".encode() * 40)
        for dtype in ("bf16", "f16"):
            output = self.train(f"--hidden 16 --layers 1 --epochs 150 --dtype {dtype}")
            self.assertLess(validation_loss(output), 0.3)

    def test_each_precision_has_its_own_checksum_in_pieces_too(self):
        found = {checksum(self.train("--math hopper"))}
        self.assertEqual(found, {checksum(self.train())})
        for flags in ("--dtype bf16", "--dtype bf16 --math hopper", "--dtype F16 --math Hopper"):
            with self.subTest(flags):
                self.checkpoint.unlink(missing_ok=True)
                whole = checksum(self.train(flags))
                self.assertNotIn(whole, found)
                found.add(whole)
                self.train(f"{flags} --steps 3 --threads 3", saves=True)
                self.assertEqual(checksum(self.train(f"{flags} --threads 1", saves=True)), whole)

    def test_a_checkpoint_keeps_f32_weights_and_its_dtype(self):
        self.train("--dtype bf16 --steps 1", saves=True)
        before = self.checkpoint.read_bytes()
        self.assertEqual(split_checkpoint(before)[0]["decoder.weight"]["dtype"], "F32")
        self.assert_refused(self.checkpoint, 'its --dtype is "bf16"', saves=True)
        replay = "--dtype bf16 --math hopper"
        self.assert_refused(self.checkpoint, 'its arithmetic is "ieee"', replay, saves=True)
        self.assertEqual(self.checkpoint.read_bytes(), before)

    def test_only_f16_reports_skipped_steps(self):
        self.assertIn("steps skipped for overflow: 0\n", self.train("--dtype f16 --steps 2"))
        self.assertNotIn("skipped", self.train("--dtype bf16 --steps 2"))


class Gpu(Case):
    def setUp(self):
        super().setUp()
        probe = [os.environ["TRAIN_LM"], "--synthetic", "--hidden", "1", "--steps", "0"]
        if output_of(run_command(probe)).startswith("device: CPU"):
            self.skipTest("there is no GPU")

    def assert_resumes_on_the_cpu(self, flags):
        self.checkpoint.unlink(missing_ok=True)
        self.train(f"{flags} --device cuda --steps 3", saves=True)
        resumed = checksum(self.train(flags, saves=True))
        self.assertEqual(resumed, checksum(self.train(flags)))
        self.assertEqual(resumed, checksum(self.train(f"{flags} --device cuda")))

    def test_a_run_stopped_on_the_gpu_resumes_on_the_cpu(self):
        self.assert_resumes_on_the_cpu("--hidden 96")

    def test_a_run_in_16_bits_does_too(self):
        probe = "--device cuda --synthetic --hidden 1 --steps 1 --dtype bf16 --math hopper"
        is_hopper = run_command([os.environ["TRAIN_LM"], *probe.split()]).returncode == 0
        for dtype in ("bf16", "f16"):
            for math in ("ieee", "hopper") if is_hopper else ("ieee",):
                with self.subTest(dtype=dtype, math=math):
                    self.assert_resumes_on_the_cpu(f"--hidden 96 --dtype {dtype} --math {math}")


if __name__ == "__main__":
    unittest.main()
