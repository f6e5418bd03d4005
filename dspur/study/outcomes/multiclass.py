"""Several classes with no order: each against the rest, under one threshold."""

from dataclasses import dataclass
from typing import ClassVar, NoReturn, Self

import numpy as np

from dspur.errors import InputError, listed, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import digest
from dspur.options.sets import Options
from dspur.study.inputs import Response
from dspur.study.outcomes.base import Outcome, Scanned, level_names
from dspur.study.outcomes.binomial import Binomial

MOST_CLASSES = 100


@dataclass(frozen=True, eq=False)
class Multiclass(Outcome):
    family = "multiclass"
    effect = "log odds ratio of a class against the rest"
    more_columns: ClassVar = {"class": str} | Binomial.more_columns
    plot = Binomial.plot
    methods = (
        "Each class entered as the score residuals of its logistic model against the rest, and "
        "each replicate took its best over the classes."
    )

    classes: dict[str, float]  # the value of each
    stratified: bool

    @classmethod
    def of(cls, response: Response, called: str, options: Options) -> Self:
        levels, sizes = np.unique(response.values, return_counts=True)
        if (sizes == 1).any():
            lone = level_names(response, levels[sizes == 1][:6])
            raise InputError(
                f"A class of one sample cannot be tested, and {called} has {listed(lone)}. Merge "
                f"rare classes, or leave their samples out with {option('keep', ...)}. If the "
                "response is a quantity, write it as plain numbers."
            )
        if len(levels) > MOST_CLASSES:
            raise InputError(
                f"A response can have up to {MOST_CLASSES} classes, and {called} has "
                f"{len(levels):,}."
            )
        classes = dict(zip(level_names(response, levels), levels, strict=True))
        return cls(response.values, classes, options["strata"] is not None)

    @property
    def key(self) -> str:
        return digest(super().key, *self.classes)

    @property
    def counts(self) -> dict[str, int]:
        return {name: int(np.sum(self.values == value)) for name, value in self.classes.items()}

    @property
    def description(self) -> str:
        return (
            f"Family: multiclass, with {len(self.classes)} classes ({listed(self.classes, 8)}) "
            "under one threshold. Effects are log odds ratios of a class against the rest."
        )

    def contrasts(self) -> dict[str, Outcome]:
        members = {name: 1.0 * (self.values == value) for name, value in self.classes.items()}
        return {name: OneClass(own, own, self.stratified, name) for name, own in members.items()}

    def scores(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Several classes have no one model: take each of the trait's contrasts.")

    effects = joint = curves = scores


class OneClass(Binomial):
    """A class against the rest. Its tables say which."""

    def effects(self, scanned: Scanned, exact: bool) -> dict[str, Array]:
        names = np.full(len(scanned.positions), self.case, object)
        return {"class": names} | super().effects(scanned, exact)
