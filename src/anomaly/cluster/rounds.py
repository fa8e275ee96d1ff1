"""One analysis over many groups of series, with the answers of one process at each step that looks across them.

A task runs the analysis on its group until it comes to such a step, and leaves its part of the question. One task
combines the parts. The next round starts again from the top, and gets one step further. So no task waits for
another or holds any state, and Dask can run any of them again.
"""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, NamedTuple

from anomaly.analysis import progress
from anomaly.cluster.connection import each
from anomaly.cluster.groups import Group
from anomaly.cluster.scratch import Scratch, Slip, Slips
from anomaly.tables.whole import Answer, Part, Whole, in_use

_PLACEHOLDER = re.compile("\0([0-9]+)")


class _Question(NamedTuple):
    combine: Callable[[Sequence[Any]], Any]
    part: Slip
    shared_out: bool


class _Unanswered(Exception):
    """Carries a `_Question`."""


class _Done(NamedTuple):
    outcome: Any
    notes: list[tuple[Callable[[Sequence[Any]], list[str]], Any]]


class _Replay(Whole):
    def __init__(self, group: int, answers: list[Slip], scratch: Scratch) -> None:
        self._group, self._answers, self._scratch, self._memories = group, iter(answers), scratch, 0
        self.notes: list[Any] = []

    def agreed(self, combine: Callable[[Sequence[Part]], Answer], part: Part) -> Any:
        return self._ask(combine, part, shared_out=False)

    def shared_out(self, combine: Callable[[Sequence[Part]], Iterable[Answer]], part: Part) -> Any:
        return self._ask(combine, part, shared_out=True)

    def noted(self, word: Callable[[Sequence[Part]], list[str]], part: Part) -> list[str]:
        self.notes.append((word, part))
        return [f"\0{len(self.notes) - 1}"]

    def remembered(self, work: Callable[[], Answer]) -> Any:
        self._memories += 1
        path = self._scratch.folder / f"memory-{self._group}-{self._memories}"
        if path.exists():
            return Slip(path).read()
        self._scratch.keep(done := work()).path.replace(path)
        return done

    def concluded(self, conclude: Callable[..., Answer], *part: Any) -> Any:
        return conclude, *part

    def _ask(self, combine: Callable[[Sequence[Any]], Any], part: object, *, shared_out: bool) -> Any:
        if (answer := next(self._answers, None)) is None:
            raise _Unanswered(_Question(combine, self._scratch.keep(part), shared_out))
        return answer.read()


def in_rounds(
    work: Callable[[Group], Answer], groups: list[Group], scratch: Scratch
) -> tuple[list[Answer], Callable[[list[str]], list[str]]]:
    """What `work` gives for each group, and a function that fills in the notes of any of them."""
    answers: list[list[Slip]] = [[] for _ in groups]
    while True:
        progress.report(f"judging the series, round {len(answers[0]) + 1}", 0.9 - 0.6 * 0.85 ** len(answers[0]))
        replies = each(partial(_go_over, work, scratch), zip(groups, answers, strict=True))
        assert len({type(reply) for reply in replies}) == 1, "the groups are out of step"
        if isinstance(replies[0], _Done):
            return [reply.outcome for reply in replies], partial(_filled_in, replies)
        question, parts = replies[0], [reply.part for reply in replies]
        [answered] = each(partial(_answer, question, scratch), [parts])
        for part, known, answer in zip(parts, answers, answered, strict=True):
            part.path.unlink()
            known.append(answer)


def _go_over(work: Callable[[Group], Any], scratch: Scratch, task: tuple[Group, list[Slip]]) -> Any:
    group, answers = task
    replay = _Replay(group.number, answers, scratch)
    token = in_use.set(replay)
    try:
        return _Done(work(group), replay.notes)
    except _Unanswered as unanswered:
        return unanswered.args[0]
    finally:
        in_use.reset(token)


def _answer(question: _Question, scratch: Scratch, parts: list[Slip]) -> list[Slip]:
    answer = question.combine(Slips(parts))
    return scratch.keep_all(answer) if question.shared_out else [scratch.keep(answer)] * len(parts)


def _filled_in(replies: list[_Done], notes: list[str]) -> list[str]:
    filled = []
    for note in notes:
        if placeholder := _PLACEHOLDER.fullmatch(note):
            words, parts = zip(*(reply.notes[int(placeholder[1])] for reply in replies), strict=True)
            filled += words[0](parts)
        else:
            filled.append(note)
    return filled
