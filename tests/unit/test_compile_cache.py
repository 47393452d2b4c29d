"""The cache of compiled code, tried on an entry that is quick to compile."""

import os
import subprocess
import sys

SCRIPT = """
from detector.model.runtime.jit import entry, on_compile

@entry
def double(x):
    return 2 * x

on_compile(lambda: print("compiling"))
print(double(21))
"""


def test_a_damaged_cache_is_rebuilt(tmp_path):
    (tmp_path / "kernel.py").write_text(SCRIPT)

    def run():
        cached = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        done = subprocess.run([sys.executable, tmp_path / "kernel.py"], env=cached, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.split()

    def zeroed_code(content):
        start = content.index(b"\x7fELF" if sys.platform == "linux" else b"double")
        return content[:start] + bytes(200) + content[start + 200 :]

    assert run() == ["compiling", "42"]
    for ending, damage in ("nbi", lambda content: b""), ("nbc", lambda content: content[:500]), ("nbc", zeroed_code):
        [file] = (tmp_path / "cache").rglob(f"*.{ending}")
        file.write_bytes(damage(file.read_bytes()))
        assert run() == ["compiling", "42"]
    assert run() == ["42"]
