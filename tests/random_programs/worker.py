"""Checks programs in another process, so that a crash or a hang is a finding."""

import multiprocessing
import os

from .agreement import Disagreement
from .checks import check_case

SECONDS_FOR_A_CASE = 120
SEEDS_IN_A_TURN = 32


def settings_of(seed):
    """Runs of seeds take turns at these. A process reads them once."""
    periods = {
        "OPWRIGHT_MINUTE_GRAINS": 3,
        "OPWRIGHT_CHEAP_MASKS": 2,
        "OPWRIGHT_RANDOM_ESTIMATES": 5,
    }
    turn = seed // SEEDS_IN_A_TURN
    return {name: str(turn) for name, period in periods.items() if turn % period == 1}


class Worker:
    """Its process lasts until it fails or the settings change."""

    def __init__(self, engines, check=check_case):
        self.check = check
        self.engines, self.process, self.pipe, self.settings = engines, None, None, None

    def first_failure(self, program, cases):
        """The case that fails, the check and the message; or None."""
        if self.process is None or self.settings != settings_of(program.seed):
            self._start(settings_of(program.seed))
        for case in cases:
            if failure := self._failure(program, case):
                self.stop()
                return case, *failure
        return None

    def stop(self):
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.process = None

    def _start(self, settings):
        self.stop()
        self.settings = settings
        self.pipe, other_end = multiprocessing.Pipe()
        self.process = multiprocessing.get_context("fork").Process(
            target=self._serve, args=(other_end,), daemon=True
        )
        self.process.start()
        other_end.close()

    def _failure(self, program, case):
        self.pipe.send((program, case))
        if not self.pipe.poll(SECONDS_FOR_A_CASE):
            return "hang", f"no answer in {SECONDS_FOR_A_CASE} s"
        try:
            return self.pipe.recv()
        except EOFError:
            self.process.join()
            return "crash", f"the process ended with status {self.process.exitcode}"

    def _serve(self, pipe):
        self.pipe.close()
        os.environ.update(self.settings)
        while True:
            program, case = pipe.recv()
            try:
                self.check(program, case, self.engines)
                pipe.send(None)
            except Disagreement as failure:
                pipe.send((failure.check, str(failure)))
            except Exception as error:
                pipe.send(("fault in the checks", repr(error)))
