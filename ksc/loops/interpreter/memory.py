"""Shadow memory: each element knows whether it holds anything, and who has touched it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, TypeAlias

from ksc.lang.errors import CompilerBug
from ksc.loops.dependence import Mode

# A NumPy float, an int, a bool, a str, None, a pointer, an array, a box, or a list of lanes.
Value: TypeAlias = Any


class Undefined(Enum):
    UNWRITTEN = auto()  # in memory. Loading it is a fault
    POISON = auto()  # in an inactive lane, say. It may be computed with, but must come to nothing


UNWRITTEN, POISON = Undefined


@dataclass(slots=True, eq=False)
class Block:
    name: str
    cells: list[Value]
    is_writable: bool = True
    is_alive: bool = True
    subscripts: dict[int, tuple[int, ...]] = field(default_factory=dict)  # that each cell has had

    def require_alive(self) -> None:
        if not self.is_alive:
            raise CompilerBug(f"{self.name} is used after its release")


@dataclass(frozen=True, slots=True)
class Pointer:
    block: Block
    offset: int = 0


@dataclass(slots=True, eq=False)
class Region:
    """Work that may run at once: the iterations on some lanes, or the parts on some threads."""

    workers: str
    sums_commute: bool
    current: int = 0
    touched: dict[tuple[Block, int], dict[Mode, int | None]] = field(default_factory=dict)

    def touch(self, block: Block, cell: int, mode: Mode) -> None:
        """For each way of touching a cell it keeps the worker, or None if there were several."""
        workers = self.touched.setdefault((block, cell), {})
        for other, worker in workers.items():
            commutes = other is mode and (
                mode is Mode.READ or (mode is Mode.ADD and self.sums_commute)
            )
            if worker != self.current and not commutes:
                raise CompilerBug(f"two {self.workers} meet at {block.name}[{cell}]")
        workers[mode] = self.current if workers.get(mode, self.current) == self.current else None


class Memory:
    def __init__(self) -> None:
        self.heap: list[Block] = []
        self._regions: list[Region] = []

    def on_heap(self, name: str, cells: list[Value]) -> Block:
        self.heap.append(Block(name, cells))
        return self.heap[-1]

    @contextmanager
    def region(self, workers: str, *, sums_commute: bool) -> Iterator[Region]:
        self._regions.append(Region(workers, sums_commute))
        yield self._regions[-1]
        self._regions.pop()

    def cell(self, pointer: Pointer, index: int, mode: Mode | None) -> int:
        """Checks an access. One with no mode is speculative, and meets nobody."""
        if pointer is POISON or index is POISON:  # type: ignore[comparison-overlap]
            raise CompilerBug("an address is undefined")
        block, cell = pointer.block, pointer.offset + index
        block.require_alive()
        if not 0 <= cell < len(block.cells):
            raise CompilerBug(f"{block.name}[{cell}] is out of range for size {len(block.cells)}")
        if block.is_writable and mode:
            for region in self._regions:
                region.touch(block, cell, mode)
        elif mode and mode is not Mode.READ:
            raise CompilerBug(f"{block.name} is written, but is not the kernel's own")
        return cell

    def load(self, pointer: Pointer, index: int, *, speculative: bool = False) -> Value:
        cell = self.cell(pointer, index, None if speculative else Mode.READ)
        value = pointer.block.cells[cell]
        if value is UNWRITTEN and not speculative:
            raise CompilerBug(f"{pointer.block.name}[{cell}] is read, but was never written")
        return POISON if value is UNWRITTEN else value

    def store(self, pointer: Pointer, index: int, value: Value) -> None:
        cell = self.cell(pointer, index, Mode.WRITE)
        pointer.block.cells[cell] = value

    def check_subscripts(self, pointer: Pointer, index: int, subscripts: tuple[int, ...]) -> None:
        """Dependence analysis takes other subscripts to mean another element."""
        block, cell = pointer.block, index
        earlier = block.subscripts.get(cell, ()) if pointer.offset == 0 else subscripts
        if any(a != b for a, b in zip(earlier, subscripts, strict=False)):
            raise CompilerBug(f"{block.name}[{cell}] has the subscripts {earlier} and {subscripts}")
        if pointer.offset == 0 and len(subscripts) > len(earlier):
            block.subscripts[cell] = subscripts
