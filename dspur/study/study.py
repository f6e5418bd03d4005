"""A study: the design and a trait for each response, checked and frozen before any long work."""

import os
import secrets
from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from dspur.data import exporting
from dspur.data.design import Design
from dspur.data.files import File
from dspur.data.tables import codes
from dspur.errors import InputError, option
from dspur.kernels.layout import Filters
from dspur.nulls import NULLS, Multiplier, Null, Permutation, Wild
from dspur.options.keywords import completed, recorded
from dspur.options.option import MOST_SIZE, one_of, whole
from dspur.options.sets import Options
from dspur.options.shared import Location
from dspur.study.genome import Genome, with_variants
from dspur.study.inputs import Inputs, read_inputs
from dspur.study.kinship import Kinship, kinship_of
from dspur.study.preparation import TraitMaker
from dspur.study.timeline import Timeline
from dspur.study.trait import Trait

RESAMPLES = 999


@dataclass(frozen=True, eq=False)
class Study:
    inputs: Inputs
    options: Options
    recorded: Mapping[str, object]  # the options that its analysis takes, as results keep them
    seed: int
    n_resamples: int
    null_types: tuple[type[Null], ...]
    timeline: Timeline
    genome: Genome
    traits: tuple[Trait, ...]
    unusable: Mapping[Hashable, str]  # the responses that were set aside, each with its reason
    kinship: Kinship | None
    several: bool  # whether the answer is a mapping by response

    @property
    def design(self) -> Design:
        return self.inputs.design

    @property
    def alpha(self) -> float:
        return self.options["alpha"]

    @property
    def methods(self) -> list[str]:
        return [null.name for null in self.null_types]

    def nulls(self, trait: Trait, largest_family: int = Null.largest_family) -> list[Null]:
        return [
            null(trait.layout, trait.exchange, trait.response, self.seed, largest_family)
            for null in self.null_types
        ]

    def with_nulls(self, null_types: tuple[type[Null], ...], why: str) -> "Study":
        """The same study with other nulls. Its results say why."""
        traits = tuple(trait.noting(why) for trait in self.traits)
        return replace(self, null_types=null_types, traits=traits)

    def destination(self, export: Location, *more_inputs: object) -> File:
        """A table to write, which must not be one of the study's own files."""
        given = [getattr(value, "path", value) for value in (*more_inputs, *self.options.values())]
        inputs = [File.at(value) for value in given if isinstance(value, str | os.PathLike)]
        file = File.at(export)
        exporting.require_writable(file, [*self.design.source.files, *inputs])
        return file

    def size(self, name: str, size: int | None, usual: int = 1) -> int:
        """A checked model size. None is `usual`, or less if there are few samples or features."""
        freedom, n = min((trait.layout.freedom, trait.layout.n) for trait in self.traits)
        p = self.design.shape[1]
        if size is None:
            return max(1, min(usual, freedom - 2, p))
        size = whole(name, size, 1, 2**31)
        if size >= freedom:
            raise InputError(
                f"{option(name, size)} is too large for {n} samples: with the intercept and "
                f"covariates, any {freedom} features fit perfectly. "
                f"Use {option(name, freedom - 1)} or less."
            )
        if size > p and usual == 1:
            raise InputError(f"{option(name, size)} is more than the {p} features of the design.")
        return min(whole(name, size, 1, MOST_SIZE), p)


def prepare(
    X: object,
    y: object,
    given: Mapping[str, object],
    *,
    n_resamples: int = RESAMPLES,
    min_mac: float = 0,
    families: Collection[str] = ("gaussian",),
    needs_response: bool = True,
    adjust: Callable[[Inputs], Inputs] = lambda inputs: inputs,
    skip_unusable: bool = False,
) -> Study:
    """The study of a caller's arguments.

    `n_resamples` and `min_mac` are the analysis's defaults, the second for genotype files only.
    With `skip_unusable`, a response that cannot be tested is set aside, unless none can be.
    """
    options = completed(given)
    one_of("method", options["method"], ("auto", *NULLS))
    seed = seed_of(options)
    inputs = adjust(with_variants(_read(X, y, options, needs_response), options))
    null_types = _null_types(options, bool(inputs.responses))
    genome = Genome.of(inputs, options, min_mac)
    inputs, filters = _guarded(inputs, genome.filters, options)
    timeline = Timeline.of(inputs, options)
    shuffle = None if any(null.in_time_order for null in null_types) else seed
    maker = TraitMaker(inputs, options, timeline, filters, families, shuffle)
    traits, unusable = maker.traits(skip_unusable)
    taken = {name: value for name, value in options.items() if name in given}
    resolved = {"min_mac": genome.filters.min_mac, "covariates": list(inputs.covariates)}
    return Study(
        inputs=inputs,
        options=options,
        recorded=recorded(taken) | resolved,
        seed=seed,
        n_resamples=options["n_resamples"] or n_resamples,
        null_types=null_types,
        timeline=timeline,
        genome=genome,
        traits=traits,
        unusable=unusable,
        kinship=kinship_of(options["kinship"], inputs, traits),
        several=len(inputs.responses) > 1 or isinstance(y, dict),
    )


def _read(X: object, y: object, options: Options, needs_response: bool) -> Inputs:
    return read_inputs(
        X,
        y,
        needs_response=needs_response,
        column=options["column"],
        event=options["event"],
        covariates=options["covariates"],
        strata=options["strata"],
        clusters=options["clusters"],
        keep=options["keep"],
        id_column=options["id_column"],
        features_in=options["features_in"],
        layer=options["layer"],
        na_values=options["na_values"],
    )


def _guarded(inputs: Inputs, filters: Filters, options: Options) -> tuple[Inputs, Filters]:
    """Refuse codes for missing: in the passes where those see the design's own values, or now."""
    is_transformed = options["difference"] or options["kinship"] is not None
    inspector = codes.Inspector.of(inputs.design)
    if inspector and options["device"] == "cpu" and not is_transformed:
        return inputs, replace(filters, inspect=inspector)
    return replace(inputs, design=codes.checked(inputs.design)), filters


def seed_of(options: Options) -> int:
    """The caller's seed, the store's, or a new one."""
    rng = options["rng"]
    if rng is None and options["store"] is not None:
        from dspur.engine.store import Store

        rng = ((Store(options["store"]).about or {}).get("job") or {}).get("seed")
    if rng is None:
        return secrets.randbits(31)
    if isinstance(rng, int | np.integer):
        if rng < 0:
            raise InputError(f"The seed, {option('rng')}, must not be negative.")
        return int(rng)
    try:
        return int(np.random.default_rng(rng).integers(2**31))
    except TypeError:
        raise InputError(f"rng must be a whole number or a NumPy generator, not {rng!r}.") from None


def _null_types(options: Options, has_response: bool) -> tuple[type[Null], ...]:
    clusters, blocks = options["clusters"] is not None, options["block_length"] is not None
    if clusters and blocks:
        raise InputError(f"Give {option('clusters')} or {option('block_length')}, not both.")
    if options["method"] == "auto":
        return (Permutation, Wild) if has_response else (Multiplier,)
    null = NULLS[options["method"]]
    if null.needs_response and not has_response:
        raise InputError(f"The {null.name} null needs a response to resample.")
    if (clusters or blocks) and not null.takes_clusters:
        raise InputError(f"The {null.name} null does not resample clusters or blocks.")
    if options["strata"] is not None and null.in_time_order:
        raise InputError(
            f"The {null.name} null cannot stay within strata. Pass them as covariates."
        )
    return (null,)
