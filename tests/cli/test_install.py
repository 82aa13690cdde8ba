import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from app.errors import OperatorError
from app.models import device

ROOT = Path(__file__).parents[2]


def program(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a build with CUDA by default")
@pytest.mark.parametrize("has_gpu", [False, True])
def test_the_cpu_build_is_tried_first_at_the_pinned_version(tmp_path, has_gpu):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    program(tmp_path / ".venv/bin/pip", 'echo "$*" >> calls; case "$*" in *whl/cpu*) exit 1; esac')
    program(tmp_path / "bin/nvidia-smi", f"exit {int(not has_gpu)}")
    env = os.environ | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}", "PYTHON": sys.executable}
    subprocess.run([tmp_path / "scripts/install"], env=env, check=True)
    calls = (tmp_path / "calls").read_text().splitlines()
    assert ["whl/cpu" in call for call in calls] == ([False] if has_gpu else [True, False])
    assert all("constraints.txt" in call for call in calls)


def test_a_gpu_with_no_kernels_gives_way_to_the_cpu(monkeypatch, request):
    def no_kernel(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_kernel)
    device._fault_of.cache_clear()
    request.addfinalizer(device._fault_of.cache_clear)
    assert device.choose_device(None).type == "cpu"
    with pytest.raises(OperatorError, match="no kernel image"):
        device.choose_device("cuda")
