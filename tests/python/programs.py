"""Runs Python programs as a user would."""

import os
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples" / "pytorch"
STARTUP = Path(__file__).parent / "startup"


def output_of(*words, ranks=None, **variables):
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1"]
    launcher = [] if ranks is None else [*torchrun, "--nproc-per-node", str(ranks)]
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("DLOPS_")}
    inherited["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.getenv("PYTHONPATH")]))
    result = subprocess.run(
        [sys.executable, *launcher, *map(str, words)],
        env={**inherited, "GLOO_SOCKET_IFNAME": "lo", "OMP_WAIT_POLICY": "passive", **variables},
        capture_output=True,
        text=True,
        timeout=300,
    )

    assert result.returncode == 0, result.stderr
    return result.stdout
