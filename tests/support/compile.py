"""Compiles the kernel once, plain and checked, so that the tests' processes find it cached."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

JOB = [sys.executable, "-c", "from detector import Detector; Detector().update([1.0])"]

if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda on: subprocess.run(JOB, check=True, env=os.environ | {"NUMBA_BOUNDSCHECK": on}), "01"))
