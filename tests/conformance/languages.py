"""Builds a program as a user would: in a folder outside the checkout, against an installed SDK."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = Path(__file__).parent / "programs"


def run(folder, *command):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, f"{command} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def require(program):
    if not shutil.which(program):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed")


def as_parameter(language):
    """With `--dist loadgroup`, one worker takes all of a language's tests, and so builds its program once."""
    return pytest.param(language, marks=pytest.mark.xdist_group(language))


def build_python(source, _folder):
    return [sys.executable, source / "program.py"]


def build_go(source, folder):
    require("go")
    shutil.copytree(source, folder, dirs_exist_ok=True)
    run(folder, "go", "mod", "edit", "-replace", f"agent-reach.invalid/reach={ROOT / 'sdk_go'}")
    run(folder, "go", "build", "-ldflags=-w", "-o", "program", ".")
    return [folder / "program"]


def build_typescript(source, folder):
    require("npm")
    shutil.copytree(source, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("node_modules", "dist"))
    sdk = ROOT / "sdk_typescript"
    (sdk / "dist").mkdir(exist_ok=True)
    with FileLock(sdk / "dist" / ".lock"):  # Test workers share the folder that packing compiles into.
        run(sdk, "make", "setup")
        [packed] = json.loads(run(sdk, "npm", "pack", "--json", "--pack-destination", folder))
    run(folder, "npm", "install", "--prefer-offline", "--no-audit", folder / packed["filename"])
    run(folder, "node_modules/.bin/tsc")
    [script] = (folder / "dist").glob("*.js")
    return ["node", script]


#: Each takes a source folder and an empty one, and returns the command that runs the program.
BUILDERS = {"python": build_python, "go": build_go, "typescript": build_typescript}
