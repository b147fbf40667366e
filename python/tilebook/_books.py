"""Finds a book for a model's layers, and tunes them briefly where there is none."""

import logging
import os
import shlex
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from ._launch import Launcher
from ._lookup import Book, Device, Options, book_path, parse_params
from ._native import Error, NotInBook, installed
from ._tuning import sweep

# The token counts that `tuner sweep --shapes model/` tunes.
TOKENS = (1, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096)


class _Brief(NamedTuple):
    """How much a brief sweep does. The seconds and the variants are for each shape."""

    tokens: tuple[int, ...]
    seconds: float
    variants: int


_ON_A_GPU = _Brief((1, 16, 128, 1024), 3, 32)
_ON_A_CPU = _Brief((1, 32), 1, 4)  # where checking a large shape takes minutes

_log = logging.getLogger("tilebook")

Sizes = tuple[int, ...]  # a shape without its tokens


class Source(NamedTuple):
    """What a layer is made with."""

    book: Book
    options: Options


class _Offer(NamedTuple):
    source: Source
    exact: dict[Sizes, int]  # for each size that it serves, the token counts that were tuned on this device
    measured: int  # all the shapes that were tuned on the device that answers, which may be another card


class Books:
    """The user's book and the shipped one, as they serve one device."""

    def __init__(self, book: "Book | str | os.PathLike[str] | None", device: Device) -> None:
        self._device = device
        self._is_gpu = not device.id.startswith("cpu")
        self._guessed: list[str] = []
        shipped = installed("share/tilebook/shipped.db")
        path = book.path if isinstance(book, Book) else book
        # The shipped book is never written to. Naming it only puts it first.
        self._shipped_first = bool(path and shipped and Path(path).resolve() == shipped.resolve())
        if path is None or self._shipped_first:
            book, path = None, book_path()
        self._path = Path(path)
        self._own = book if isinstance(book, Book) else Book(path) if self._path.exists() else None
        self._shipped = Book(shipped) if shipped and self._is_gpu else None

    def choose(self, op: str, traits: str, options: Options, layers: Mapping[Sizes, str]) -> Source:
        """One book for all these layers, since a compiled graph tells kernels apart by their op and options alone.

        It is the one that has tuned most of their shapes, and the user's if they are equal. `layers` gives each size
        a title.
        """
        options = replace(
            options,
            traits=parse_params(f"{options.traits},{traits}"),
            fallback_arch=self._device.arch
            if self._is_gpu
            else None,  # another CPU may lack some instructions
        )
        books = (self._shipped, self._own) if self._shipped_first else (self._own, self._shipped)
        offers = [self._offer(book, op, options, layers) for book in books if book]
        if not any(len(offer.exact) == len(layers) for offer in offers):
            self._tune(op, options, layers)
            self._own = Book(self._path)
            offers = [self._offer(self._own, op, options, layers)]
            if lacking := [title for sizes, title in layers.items() if sizes not in offers[0].exact]:
                raise Error(f"no variant of {op} on {self._device.name} is right for {', '.join(lacking)}")
        best = max(offers, key=lambda offer: (len(offer.exact), sum(offer.exact.values()), offer.measured))
        self._guessed += [title for sizes, title in layers.items() if best.exact[sizes] < len(TOKENS)]
        return best.source

    def name_guesses(self, folder: Path, options: Options) -> None:
        """`options` has the traits that the checkpoint does not give."""
        if not self._guessed:
            return
        command = ["tuner", "sweep", "--shapes", os.path.join(folder, ""), "--device", self._device.id]
        if options.traits:
            command += ["--trait", str(options.traits)]
        if self._path != Path("tilebook.db"):
            command += ["--db", str(self._path)]
        _log.warning(
            "tilebook: these layers run on guesses: %s; to tune them, run: %s",
            ", ".join(self._guessed),
            shlex.join(command),
        )

    def _offer(self, book: Book, op: str, options: Options, layers: Mapping[Sizes, str]) -> _Offer:
        source = Source(book, options)
        try:
            table = Launcher(book, op, self._device.id, options).table
        except NotInBook:
            return _Offer(source, {}, 0)
        there = book.table(op, table.device, options) if table.device != self._device.name else table
        exact, measured = {}, 0
        for sizes in layers:
            choices = [table.best((m, *sizes)) for m in TOKENS]
            if all(choices):
                exact[sizes] = sum(choice.exact for choice in choices if choice)
            measured += sum(choice.exact for m in TOKENS if (choice := there.best((m, *sizes))))
        return _Offer(source, exact, measured)

    def _tune(self, op: str, options: Options, layers: Mapping[Sizes, str]) -> None:
        # Once the book has this device, another card's winners no longer answer, so they do not count here.
        own = self._own and self._offer(self._own, op, replace(options, fallback_arch=None), layers).exact
        lacking = [sizes for sizes in layers if sizes not in (own or ())]
        brief = _ON_A_GPU if self._is_gpu else _ON_A_CPU
        shapes = [(m, *sizes) for sizes in lacking for m in brief.tokens]
        name = f"{op}:{options.traits}" if options.traits else op
        _log.warning(
            "tilebook: no book has %s for %s; tuning it briefly into %s", name, self._device.name, self._path
        )
        sweep(
            op,
            shapes,
            traits=parse_params(str(options.traits)),
            db=self._path,
            device=self._device.id,
            budget=brief.variants,
            time_limit=brief.seconds * len(shapes),
        )
