"""The line that a long compilation shows. These set its delay, so that none depends on a time."""

import os
import pty
import re
import subprocess
import sys
import textwrap

import pytest

SCRIPT = """
    import sys

    import numpy as np
    import opwright as ow

    ow._progress.show_progress({delay})
    print("begun", end="", file=sys.stderr, flush=True)
    ow.ops.lbeta(np.ones((9, 9)))
    print("done", file=sys.stderr)
"""
DRAWN = re.compile(r"\0337\033\[\?7l\033\[K(.*?)\033\[\?7h\0338")


def start(delay, terminal, stream):
    command = [sys.executable, "-c", textwrap.dedent(SCRIPT.format(delay=delay))]
    return subprocess.Popen(command, env=os.environ | {"TERM": terminal}, stderr=stream)


def seen_on_terminal(delay, terminal="xterm"):
    screen, device = pty.openpty()
    process, seen = start(delay, terminal, device), b""
    while not seen.endswith(b"\n"):
        seen += os.read(screen, 4096)
    assert process.wait() == 0
    os.close(screen)
    os.close(device)
    return seen.decode()


def test_a_terminal_shows_the_op_and_is_left_as_it_was():
    seen = seen_on_terminal(0)
    lines = DRAWN.findall(seen)
    assert any(re.fullmatch(r"opwright: compiling lbeta, \d+ s", line) for line in lines)
    assert lines[-1] == "" and seen.endswith("done\r\n")
    assert DRAWN.sub("", seen) == "begundone\r\n"


@pytest.mark.parametrize(("delay", "terminal"), [(3600, "xterm"), (0, "dumb")])
def test_a_short_compilation_and_a_dumb_terminal_show_nothing(delay, terminal):
    assert seen_on_terminal(delay, terminal) == "begundone\r\n"


def test_a_pipe_gets_nothing():
    assert start(0, "xterm", subprocess.PIPE).communicate()[1] == b"begundone\n"


def test_a_notebook_gets_one_output_that_ends_empty(run_script):
    """A forked child must not use its parent's connection, and exiting must not wait for it."""
    printed = run_script("""
        import os, sys, threading, types

        import numpy as np

        shown, cleared = [], threading.Event()

        def update(bundle, raw):
            shown.append(bundle)
            if not bundle["text/plain"]:
                cleared.set()

        def display(bundle, raw, display_id):
            shown.append(bundle)
            return types.SimpleNamespace(update=update)

        shell = types.SimpleNamespace(kernel=None)
        sys.modules["IPython"] = types.SimpleNamespace(get_ipython=lambda: shell)
        sys.modules["IPython.display"] = types.SimpleNamespace(display=display)
        import opwright as ow

        ow._progress.show_progress(0)
        # Each rank is another compilation. The display's thread sees some of them.
        for rank in range(2, 6):
            ow.ops.lbeta(np.ones((2,) * rank))
        assert cleared.wait(60)
        print(shown[0]["text/plain"])
        if os.fork() == 0:
            shown.clear()
            ow.ops.lbeta(np.ones(9, np.float32))
            os._exit(len(shown))
        assert os.wait()[1] == 0
        ow.ops.lbeta(np.ones(9))
    """)
    assert printed.startswith("opwright: compiling ")
