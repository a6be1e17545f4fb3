"""BLAS's thread count belongs to the whole process, and so to the caller."""

import subprocess
import sys

PROGRAM = """
from concurrent.futures import ThreadPoolExecutor
import numpy, threadpoolctl
from lrpipe.stream.threads import thread_map

counts = lambda: {each["num_threads"] for each in threadpoolctl.threadpool_info()}
with ThreadPoolExecutor(1) as setter:
    setter.submit(threadpoolctl.threadpool_limits, 3).result()
first, second = thread_map(str, "ab"), thread_map(str, "ab")
with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
    one.submit(next, first).result()
    other.submit(next, second).result()
    during = counts()
    one.submit(list, first).result()
    other.submit(list, second).result()
print(during, counts())
"""


def test_maps_that_overlap_in_two_threads_give_blas_its_threads_back():
    assert subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True).stdout == "{1} {3}\n"
