"""Which cells may hold the same object, where paths have met. See Note [Aliases]."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ksc.python.code.terms import Atom, Bool, as_bool
from ksc.python.values.cells import Shared


@dataclass(frozen=True, slots=True)
class Source:
    """The cell that a mutable object has on one path, and all that may hold it, that one first."""

    candidates: Sequence[Shared] = ()
    is_whole: bool = False  # it is an array that is all of its base
    is_many: bool = False  # it stands for the members of a list

    def is_in(self, other: Shared) -> Bool | None:
        """Whether it is the object in that cell; None if they may overlap in some other way."""
        if other not in self.candidates:
            return False
        own = self.candidates[0]
        return None if not self.is_whole else True if other is own else own.links[other]

    def is_same(self, other: Source) -> Bool | None:
        if self.is_many or other.is_many:
            return False if set(self.candidates).isdisjoint(other.candidates) else None
        found = self.is_in(other.candidates[0]) if other.candidates else False
        return found if other.is_whole or found is False else None


class Sharing:
    """The links of some new cells, which are known by position: to older cells, and to each other.

    A link is *exact* if every path has a Bool for it. Those Bools are passed on beside the values.
    """

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.is_exact: dict[tuple[int, Shared | int], bool] = {}

    def note(self, sources: Sequence[Source]) -> bool:
        """Takes in one path. Says whether that was news."""
        before = dict(self.is_exact)
        places: dict[Shared, list[int]] = {}
        for k, source in enumerate(sources):
            earlier = sorted({j for cell in source.candidates for j in places.get(cell, ())})
            older = [cell for cell in source.candidates if cell.depth <= self.depth]
            others: list[Shared | int] = [*older, *earlier]
            for other in others:
                if (flag := _flag(sources, k, other)) is not False:
                    self.is_exact[k, other] = flag is not None and self.is_exact.get(
                        (k, other), True
                    )
            for cell in source.candidates:
                places.setdefault(cell, []).append(k)
        return self.is_exact != before

    def flags(self, sources: Sequence[Source]) -> list[Bool]:
        """For a path that has been noted."""
        exact = [link for link, is_exact in self.is_exact.items() if is_exact]
        return [_flag(sources, *link) or False for link in exact]

    def apply(self, cells: Sequence[Shared], flags: Iterable[Atom] | None) -> None:
        """With no flags, no link is exact."""
        given = iter(flags or ())
        for (k, other), is_exact in self.is_exact.items():
            flag = as_bool(next(given)) if is_exact and flags is not None else None
            cells[k].link([cells[other] if isinstance(other, int) else other], flag)


def _flag(sources: Sequence[Source], k: int, other: Shared | int) -> Bool | None:
    return sources[k].is_same(sources[other]) if isinstance(other, int) else sources[k].is_in(other)
