"""`make image-rehearsal`: the Dockerfile's own steps and the Compose stack's commands, with no container engine.

It installs every dependency afresh and compiles the kernel, which takes minutes, so it is not collected by default.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.broker import free_port
from tests.support.command import wait_for
from tests.support.servers import DEPLOY, ROOT, fetch, samples, tool
from tests.support.stack import localised, started

IMAGE_PATHS = re.compile(r"/src\b|/opt/detector\b|/tmp\b")


def instructions(root, port):
    """The Dockerfile's (verb, text) pairs, with its paths moved under `root` and its port on loopback."""
    text = (DEPLOY / "Dockerfile").read_text().replace("\\\n", " ")
    text = IMAGE_PATHS.sub(lambda path: f"{root}{path[0]}", text).replace("0.0.0.0", "127.0.0.1")
    return re.findall(r"^([A-Z]+) (.*)$", text.replace("9464", str(port)), re.MULTILINE)


def build(steps, root):
    """The system's Python stands for the base image's, since any user may run it."""
    (root / "bin").mkdir()
    (root / "bin/python").symlink_to(shutil.which("python3", path=os.defpath) or pytest.skip("no system python3"))
    allowed = re.findall(r"^!(.*)$", (DEPLOY / "Dockerfile.dockerignore").read_text(), re.MULTILINE)
    for verb, text in steps:
        if verb == "COPY" and not text.startswith("--from"):
            *sources, target = text.split()
            assert set(sources) <= set(allowed)
            for source in (ROOT / name for name in sources):
                Path(target).mkdir(parents=True, exist_ok=True)
                if source.is_dir():
                    shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
                else:
                    shutil.copy(source, target)
        elif verb == "RUN":
            subprocess.run(text, shell=True, check=True, env=os.environ | {"PATH": f"{root}/bin:{os.defpath}"})
    shutil.rmtree(root / "src")  # the last stage does not have it


def confined(user, root):
    """A prefix that runs a command as `user`, in a mount namespace of its own where the file system is read-only."""
    mounts = {tool("findmnt", "-fno", "TARGET", "--target", path).strip() for path in ("/", "/tmp", "/var/tmp", root)}
    freeze = "".join(f"mount -o remount,bind,ro {shlex.quote(mount)} && " for mount in mounts)
    become = "setpriv --reuid={} --regid={} --clear-groups --no-new-privs".format(*user.split(":"))
    return ["unshare", "--mount", "--propagation=private", "sh", "-c", f'{freeze}exec {become} "$@"', "sh"]


@pytest.fixture
def root():
    with tempfile.TemporaryDirectory(prefix="detector-image-") as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def test_the_image_scores_the_simulator_on_a_read_only_file_system(broker, root):
    if os.geteuid():
        pytest.skip("only root can become the image's user")
    port = free_port()
    steps = instructions(root, port)
    build(steps, root)
    image, url = dict(steps), f"http://127.0.0.1:{port}"
    inside = confined(image["USER"], root)
    entrypoint = inside + json.loads(image["ENTRYPOINT"])
    health_check = inside + json.loads(image["HEALTHCHECK"].partition("CMD")[2])
    environment = dict(pair.split("=", 1) for pair in shlex.split(image["ENV"].replace("$PATH", os.defpath)))
    _, settings, simulate = localised(broker)
    container = {"cwd": root, "env": environment | settings | {"HOME": "/"}}

    assert b"Read-only" in subprocess.run([*inside, "mktemp"], capture_output=True, **container).stderr
    assert b"refused" in subprocess.run(health_check, capture_output=True, **container).stderr
    with (
        started(entrypoint + json.loads(image["CMD"]), **container) as detector,
        started(entrypoint + simulate, **container | {"env": environment}) as simulator,
    ):
        wait_for(lambda: time.sleep(1) or detector.poll() is not None or samples(url, "detector_incident_firing"), 600)
        labels, _ = samples(url, "detector_incident_firing")[0]
        assert (labels["key"], labels["kind"], labels["sensor"]) == ("pump-1", "anomaly", "flow")
        assert fetch(url)[0] == 200
        subprocess.run(health_check, check=True, **container)
        assert b"pump-1" in subprocess.check_output([*entrypoint, "status"], **container)
        assert peak_kilobytes(detector) < 2**20, "over the chart's memory limit"
        for process in (simulator, detector):
            process.terminate()
            assert process.wait(30) == 0


def peak_kilobytes(process):
    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1])
    print(f"peak memory, with the compiler: {peak:,} kB")
    return peak
