"""Python ends a daemon thread that wants the GIL at exit. That must not abort the process."""

import pytest

SCRIPT = """
import contextlib, sys, threading, time, types
import numpy as np
import opwright as ow

class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.5)

# Freed once the interpreter has begun to exit, which gives the thread time to come back.
sys.modules["lingering"] = types.ModuleType("lingering")
sys.modules["lingering"].slow = Slow()
busy, x = threading.Event(), np.ones((400, 400), np.float32)

def churn():
    with {scope}:
        while True:
            ow.ops.matmul(x, x)
            busy.set()

threading.Thread(target=churn, daemon=True).start()
busy.wait()
print("leaving")
"""


@pytest.mark.parametrize(
    "scope",
    ["contextlib.nullcontext()", "ow.replace_matmul(lambda a, b: time.sleep(0.05) or a)"],
    ids=["kernel", "hook"],
)
def test_exiting_while_a_daemon_thread_is_in_a_call(scope, run_script):
    assert run_script(SCRIPT.format(scope=scope)) == "leaving"
