import contextlib
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import ENVIRONMENT, ROOT, descendants_of, run_python

EXAMPLES = ROOT / "examples/python"
needs_fashion_mnist = pytest.mark.skipif(
    not Path("/usr/share/datasets/fashion-mnist").exists() and not os.environ.get("CI"),
    reason="needs Debian's dataset-fashion-mnist",
)


def start_torchrun(ranks, checkpoint):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        meeting = ["--master-addr", "127.0.0.1", "--master-port", str(unused.getsockname()[1])]
    torchrun = [sys.executable, "-m", "torch.distributed.run", *meeting, "--nproc-per-node", str(ranks)]
    env = {**os.environ, **ENVIRONMENT, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    return subprocess.Popen(
        [*torchrun, EXAMPLES / "train_torch.py", checkpoint], stdout=subprocess.PIPE, text=True, env=env
    )


@pytest.mark.long
@needs_fashion_mnist
def test_torchrun_killed_on_two_ranks_and_resumed_on_one(tmp_path):
    with start_torchrun(2, tmp_path / "checkpoint.pt") as first:
        line = next(line for line in first.stdout if line.startswith("Saved"))
        for pid in [first.pid, *descendants_of(first.pid)]:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    assert line == "Saved after 10000 samples\n"
    with start_torchrun(1, tmp_path / "checkpoint.pt") as second:
        printed = second.stdout.read()
    assert second.returncode == 0
    assert re.search("Resumed epoch 0 after [1-5]0000 samples", printed)
    ends = re.findall(r"Epoch (\d): 60000 samples seen once, 0 again and 0 never. Accuracy: ([\d.]+)%", printed)
    assert [epoch for epoch, _ in ends] == ["0", "1"] and float(ends[1][1]) > 80


@pytest.mark.long
@needs_fashion_mnist
def test_jax():
    env = {**os.environ, **ENVIRONMENT, "JAX_PLATFORMS": "cpu"}
    printed = subprocess.check_output([sys.executable, EXAMPLES / "train_jax.py"], text=True, env=env)
    assert float(re.fullmatch(r"Test accuracy: ([\d.]+)%\n", printed)[1]) > 78


@pytest.mark.parametrize("page", ["README.md", "docs/reference/python.md"])
def test_the_first_example_of_a_page_prints_what_it_says(page, tmp_path):
    for name in ["cats", "dogs"]:
        (tmp_path / "photos" / name).mkdir(parents=True)
        for number in range(32):
            shutil.copy(ROOT / "test/builtins/fixtures/images/420.jpg", tmp_path / "photos" / name / f"{number}.jpg")
    code = re.search(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    assert set(run_python(code, cwd=tmp_path).splitlines()) == set(re.findall(r"print\(.*  # (.*)", code))
