"""From each response as it was read to a trait: its samples, covariates, filters and model."""

import re
from collections.abc import Collection, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from dspur.errors import InputError, counted, option
from dspur.kernels.blocks import Array
from dspur.kernels.layout import Filters, Layout
from dspur.options.sets import Options
from dspur.study.arrangement import Arrangement, Grouping, arrange
from dspur.study.inputs import Column, Inputs, Response
from dspur.study.outcomes import LeastSquares, Outcome, Survival, outcome_of
from dspur.study.outcomes.least_squares import rank_normal
from dspur.study.timeline import Timeline
from dspur.study.trait import Trait, called

_DURATION = re.compile("time|days|months|years|surv", re.IGNORECASE)
_EVENT = re.compile("event|status|censor|dead|death", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class TraitMaker:
    """Holds what the responses of one study share. With no `seed`, samples stay in time order."""

    inputs: Inputs
    options: Options
    timeline: Timeline
    filters: Filters
    families: Collection[str]
    seed: int | None
    _arranged: dict[bytes, Arrangement] = field(default_factory=dict)

    def traits(self, skip_unusable: bool) -> tuple[tuple[Trait, ...], dict[Hashable, str]]:
        """The traits, and why each response that is skipped cannot be one."""
        if not self.inputs.responses:
            return (self._without_response(),), {}
        traits, unusable = [], {}
        for name, response in self.inputs.responses.items():
            try:
                traits.append(self._trait(name, response))
            except InputError as error:
                unusable[name] = str(error)
                if not skip_unusable or len(unusable) == len(self.inputs.responses):
                    raise
        return tuple(traits), unusable

    def _trait(self, name: Hashable, response: Response) -> Trait:
        transform = rank_normal if self.options["rank_normal"] else None
        series = self.timeline.series(response, self.inputs.kept, transform)
        values, event = series.response.values, series.response.event
        if np.isnan(values).all():
            raise InputError(f"There are no values in {called(name)}: it is empty, or all missing.")
        needed = [values, *series.past.values(), *([] if event is None else [event])]
        rows = self._rows(name, needed)
        if values[rows].min() == values[rows].max():
            raise InputError(
                f"Nothing can fit {called(name)}: it is constant, always {values[rows[0]]:g}."
            )
        arranged = self._arrange(rows, series.past)
        order = arranged.layout.rows
        events = None if event is None else event[order]
        ordered = replace(response, values=values[order], event=events)
        outcome, family_note = outcome_of(ordered, called(name), self.options, self.families)
        layout, left_out = self._filtered(arranged.layout, [name, response.event_name])
        notes = [
            *self._notes,
            *arranged.notes,
            response.note,
            family_note,
            self._censoring_note(name, outcome),
            *series.notes,
            self._dropped(len(rows), bool(series.past)),
            *left_out,
        ]
        trait = Trait(
            name,
            layout,
            arranged.exchange,
            outcome,
            tuple(filter(None, notes)),
            own_lags=len(series.past),
        )
        trait.require_freedom()
        return trait

    def _without_response(self) -> Trait:
        nothing = np.zeros(self.inputs.design.shape[0])
        difference = self.timeline.difference
        rows = self._rows(None, [difference(nothing) if difference else nothing])
        arranged = self._arrange(rows, {})
        notes = [*self._notes, *arranged.notes, self._dropped(len(rows), False)]
        outcome = LeastSquares(nothing[rows])
        trait = Trait(None, arranged.layout, arranged.exchange, outcome, tuple(filter(None, notes)))
        trait.require_freedom()
        return trait

    def _rows(self, name: Hashable, needed: list[Column]) -> Array:
        """The design's rows that have all they need, in time order."""
        usable = _complete(self._usable, needed)
        rows = self.timeline.order[usable[self.timeline.order]]
        if len(rows) < 3:
            raise InputError(f"Only {len(rows)} samples have {called(name)} and every covariate.")
        return rows

    def _arrange(self, rows: Array, past: dict[str, Column]) -> Arrangement:
        """Responses on the same rows share one layout, and so all that it has cached."""
        key = rows.tobytes()
        if not past and key in self._arranged:
            return self._arranged[key]
        arranged = arrange(rows, self._covariates | past, self._grouping, self.seed)
        arranged = replace(arranged, layout=replace(arranged.layout, filters=self.filters))
        if not past:
            self._arranged[key] = arranged
        return arranged

    def _filtered(self, layout: Layout, names: list[Hashable]) -> tuple[Layout, list[str]]:
        """The layout without any feature that is named as the response or its event; and notes."""
        notes = []
        for name in names:
            twins = self._twins.get(str(name).casefold(), {})
            twins = {at: twin for at, twin in twins.items() if twin == name} or twins
            if twins:
                excluded = np.union1d(layout.filters.excluded, list(twins))
                layout = replace(layout, filters=replace(layout.filters, excluded=excluded))
                twin = next(iter(twins.values()))
                notes.append(f"Left out the feature {twin!r}: it has the response's name.")
        return layout, notes

    def _censoring_note(self, name: Hashable, outcome: Outcome) -> str:
        """For a time that is fitted as a quantity, beside a column that looks like its event."""
        if not isinstance(outcome, LeastSquares) or Survival.family not in self.families:
            return ""
        if self.options["family"] != "auto" or not _DURATION.search(str(name)):
            return ""
        if self._event_column is None:
            return ""
        return (
            f"Every time counts as an event. If {self._event_column!r} says which are censored, "
            f"use {option('column', name)} and {option('event', self._event_column)}."
        )

    @cached_property
    def _event_column(self) -> str | None:
        names = map(str, [*self.inputs.responses, *self.inputs.unused])
        return next(filter(_EVENT.search, names), None)

    def _dropped(self, used: int, has_past: bool) -> str:
        lost = int(np.sum(self.inputs.kept & self.inputs.matched)) - used
        if lost <= 0:
            return ""
        why = "a missing value"
        if has_past or self.timeline.lag or self.timeline.difference:
            why += " or no earlier time"
        return f"Dropped {counted(lost, 'sample')} with {why}."

    @cached_property
    def _covariates(self) -> dict[str, Column]:
        return self.timeline.covariates(self.inputs.covariates)

    @cached_property
    def _grouping(self) -> Grouping:
        times = np.argsort(self.timeline.order)
        block_length = self.options["block_length"]
        clusters = times // block_length if block_length else self.inputs.clusters
        return Grouping(self.inputs.strata, clusters, times)

    @cached_property
    def _usable(self) -> Array:
        usable = _complete(self.inputs.kept, self._covariates.values())
        for labels in (self._grouping.strata, self._grouping.clusters):
            if labels is not None:
                usable = usable & (labels >= 0)
        return usable

    @cached_property
    def _notes(self) -> list[str]:
        kept = self.inputs.kept
        notes = self.inputs.notes + self.timeline.notes
        if not kept.all():
            notes.append(f"Kept {kept.sum():,} of {len(kept):,} samples.")
        return notes

    @cached_property
    def _twins(self) -> dict[str, dict[int, str]]:
        """By a response's name in lower case, the features that have it, by position."""
        labels = self.inputs.design.labels
        responses = self.inputs.responses
        given = [*responses, *{response.event_name for response in responses.values()}]
        names = [name for name in given if isinstance(name, str) and name not in ("", "response")]
        twins: dict[str, dict[int, str]] = {}
        if names and labels.readers:
            for position, twin in labels.matching(names, any_case=True).items():
                twins.setdefault(twin.casefold(), {})[position] = twin
        return twins


def _complete(usable: Array, columns: Iterable[Column]) -> Array:
    for column in columns:
        usable = usable & ~pd.isna(column)
    return usable
