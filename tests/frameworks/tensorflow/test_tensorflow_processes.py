import json
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

import tensorflow_worker
from comparison import assert_close

CALL = """
x = np.arange(20, dtype=np.float32)
assert (ow.ops.scalar_mul(np.float32(2), x) == 2 * x).all()
"""


@pytest.mark.parametrize(
    "imports",
    [
        f"import opwright as ow\n{CALL}\nassert 'tensorflow' not in sys.modules\n"
        "import tensorflow as tf",
        "import tensorflow as tf\ntf.function(tf.sin, jit_compile=True)(1.0)\n"
        "import opwright as ow",
    ],
    ids=["before", "after"],
)
def test_either_order_of_imports(run_script, imports):
    """XLA's LLVM and ours both compile, and the op is registered in the middle of a trace."""
    printed = run_script(
        f"import sys\nimport numpy as np\n{imports}\n"
        "y = tf.function(lambda x: ow.ops.reduce_variance(x))(tf.constant([1.0, 5.0]))\n"
        f"y = tf.function(tf.square, jit_compile=True)(y)\n{CALL}\nprint(y.numpy())"
    )
    assert printed == "16.0"


def free_addresses(count):
    servers = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    addresses = [f"127.0.0.1:{server.getsockname()[1]}" for server in servers]
    for server in servers:
        server.close()
    return addresses


def test_two_workers_give_the_weights_of_one(tmp_path):
    cluster = {"worker": free_addresses(2)}
    # gRPC would send even loopback traffic through a proxy.
    inherited = {k: v for k, v in os.environ.items() if not k.lower().endswith("_proxy")}
    workers = []
    try:
        for index in range(2):
            config = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}})
            command = [sys.executable, tensorflow_worker.__file__, tmp_path / str(index)]
            workers.append(subprocess.Popen(command, env={**inherited, "TF_CONFIG": config}))
        assert [worker.wait(600) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()

    initial, expected = tensorflow_worker.train(tf.distribute.get_strategy())
    assert all(np.abs(after - before).max() > 0.01 for before, after in zip(initial, expected))
    for index in range(2):
        for weight, alone in zip(np.load(tmp_path / f"{index}.npz").values(), expected):
            assert_close(weight, alone)
