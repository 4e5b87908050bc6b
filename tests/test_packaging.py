"""The product as users install it."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import TEXT

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet"]


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_an_install_classifies_from_outside_the_checkout(form, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("worker", "model", "kernels"):
        shutil.copytree(ROOT / folder, source / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, source)
    if form == "wheel":
        subprocess.run([*PIP, "wheel", "--no-deps", "--wheel-dir", tmp_path, source], check=True)
        [package] = tmp_path.glob("*.whl")
    else:
        for command in ("init -q", "add .", "-c user.name=test -c user.email=test@example.com commit -qm test"):
            subprocess.run(["git", *command.split()], cwd=source, check=True)
        package = f"git+{source.as_uri()}"
    subprocess.run([*PIP, "install", "--no-deps", "--target", site, package], check=True)

    def files(folder, *skipped):
        paths = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        return {path for path in paths if not {"__pycache__", *skipped} & set(path.parts)}

    assert files(site / "fenlei", "model", "kernels") == files(source / "worker")
    assert all(files(site / "fenlei" / folder) == files(source / folder) for folder in ("model", "kernels"))
    options = {"env": os.environ | {"PYTHONPATH": str(site)}, "cwd": "/", "text": True}
    assert str(site) in subprocess.check_output([sys.executable, "-c", "import fenlei; print(fenlei)"], **options)
    assert (
        json.loads(subprocess.check_output([site / "bin/fenlei", "classify", "--text", TEXT], **options))["label"]
        == "体育"
    )
