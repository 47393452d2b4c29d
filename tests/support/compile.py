"""Compiles every entry once, so that the tests' processes find them cached and do not all compile at once."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

JOBS = [
    "from detector import Detector; Detector(project=2).update([1.0])",
    "from detector import Detector; Detector().update([1.0])",
    "from detector import Detector; Detector('textbook').update([1.0])",
]

if __name__ == "__main__":
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: subprocess.run([sys.executable, "-c", job], check=True), JOBS))
