"""Worker processes, since compiling takes most of the time, and one job may hang or crash."""

import multiprocessing
import time
import traceback
from collections.abc import Callable
from multiprocessing.connection import wait
from typing import Any

from bench.gpu import jobs


class Failure(str):
    """What a job raised, or how it was lost."""


LATE = Failure("it ran out of time")


def _serve(pipe: Any, device: str) -> None:
    jobs.start(device)
    while True:
        function, arguments = pipe.recv()
        try:
            pipe.send(function(*arguments))
        except Exception:
            pipe.send(Failure(traceback.format_exc(-3)))


class Member:
    """After a failure it has a new process, as an error on a GPU may outlast the call."""

    def __init__(self, device: str) -> None:
        self.device = device
        self.process: Any = None
        self.pipe: Any = None

    def give(self, function: Callable[..., Any], *arguments: Any) -> None:
        if self.process is None:
            context = multiprocessing.get_context("spawn")
            self.pipe, theirs = context.Pipe()
            self.process = context.Process(target=_serve, args=(theirs, self.device), daemon=True)
            self.process.start()
            theirs.close()
        self.pipe.send((function, arguments))

    def take(self, deadline: float) -> Any:
        try:
            answer = self.pipe.recv() if self.pipe.poll(seconds_until(deadline)) else LATE
        except (EOFError, ConnectionError):
            answer = Failure("its process crashed")
        if isinstance(answer, Failure):
            self.stop()
        return answer

    def ask(self, deadline: float, function: Callable[..., Any], *arguments: Any) -> Any:
        self.give(function, *arguments)
        return self.take(deadline)

    def stop(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.join()
            self.process = None


def seconds_until(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


def share_out(
    crew: list[Member], function: Callable[..., Any], tasks: list[tuple[Any, ...]], deadline: float
) -> dict[tuple[Any, ...], Any]:
    """The answers to those that were begun in time. One that is under way gets a little longer."""
    waiting, idle = tasks[::-1], list(crew)
    answers: dict[tuple[Any, ...], Any] = {}
    busy: dict[Any, tuple[Member, tuple[Any, ...]]] = {}
    while True:
        while idle and waiting and seconds_until(deadline - 10):
            member, task = idle.pop(), waiting.pop()
            member.give(function, *task)
            busy[member.pipe] = member, task
        if not busy:
            return answers
        for pipe in wait(list(busy), seconds_until(deadline)) or list(busy):
            member, task = busy.pop(pipe)
            answers[task] = member.take(deadline)
            idle.append(member)
