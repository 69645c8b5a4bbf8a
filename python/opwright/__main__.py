"""The `opwright` command, as pip installs it. All of it is in the extension."""

import os
import signal
import sys

from opwright import _core


def main() -> int:
    # Python changes what these do, and the command must end as the executable does.
    for name in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(name, signal.SIG_DFL)
    return _core.run_command([os.fsencode(word) for word in sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
