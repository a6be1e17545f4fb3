import subprocess
import sys


def printed(script):
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()


def test_scipy_loads_without_the_unused_parts_of_numpy_which_threads_can_still_use():
    script = """
import sys
from concurrent.futures import ThreadPoolExecutor
from lrpipe.startup import tune
tune()
from scipy import special
import numpy
print("numpy.f2py" in sys.modules, "numpy.testing" in sys.modules, special.ndtr(0))
print(*ThreadPoolExecutor(8).map(lambda n: numpy.ma.masked_equal([n, 9], 9).sum(), range(8)))
"""
    assert printed(script) == ["False", "False", "0.5", *"01234567"]


def test_mlflows_store_loads_without_a_web_framework_and_the_gateway_lacks_nothing():
    (names,) = printed("import mlflow.gateway as g; print(','.join(g.__all__))")
    script = f"""
import sys
from lrpipe.startup import skip_mlflow_gateway
skip_mlflow_gateway()
import mlflow.store.tracking.sqlalchemy_store
print("fastapi" in sys.modules)
from mlflow.gateway import {names}
print(callable(get_gateway_uri))
"""
    assert printed(script) == ["False", "True"]
