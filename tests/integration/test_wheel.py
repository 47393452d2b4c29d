"""A built wheel is the whole product."""

import site
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

from tests.support import readings
from tests.support.command import json_lines

ROOT = Path(__file__).parents[2]


def test_the_wheel_works_outside_the_checkout_and_compiles_once(tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    monkeypatch.delenv("PYTHONPATH", raising=False)

    def run(*command):
        done = subprocess.run(list(map(str, command)), cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done

    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT)
    [wheel] = tmp_path.glob("*.whl")
    sources = [path for path in ROOT.glob("detector/**/*") if path.is_file() and "__pycache__" not in path.parts]
    assert {str(path.relative_to(ROOT)) for path in sources} <= set(zipfile.ZipFile(wheel).namelist())

    home = tmp_path / "env"
    venv.create(home)
    run(sys.executable, "-m", "pip", "--python", home / "bin/python", "install", "--no-deps", "--no-index", wheel)
    # The libraries are borrowed. Their folder's own .pth files are not read, so the checkout stays out of sight.
    packages = Path(sysconfig.get_path("purelib", vars={"base": home}))
    (packages / "libraries.pth").write_text("\n".join(site.getsitepackages()))

    assert run(home / "bin/python", "-c", "import detector; print(detector.__file__)").stdout.startswith(str(home))
    command = home / "bin/detector", "run", readings.write(tmp_path / "a.csv"), *readings.FLAGS
    first, second = run(*command), run(*command)
    assert json_lines(first.stdout)[0]["sensors"][0]["name"] == "flow"
    assert second.stdout == first.stdout
    assert (first.stderr.count("compiling"), second.stderr.count("compiling")) == (1, 0)
