import subprocess
import sys

from tests.support import write


def test_a_deferred_package_runs_its_own_code_on_first_use():
    write("heavy/__init__.py", "print('heavy ran')\nfrom heavy.light import SMALL\nLARGE = SMALL * 100\n")
    write("heavy/light.py", "SMALL = 2\n")
    script = "from lrpipe.startup import defer; defer('heavy')\n"
    script += "from heavy.light import SMALL; print(SMALL)\nfrom heavy import LARGE; print(LARGE)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["2", "heavy ran", "200"]
