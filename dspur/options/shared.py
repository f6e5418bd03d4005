"""The shared keywords, in the groups in which functions take them."""

import math
import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias, TypedDict

from dspur.options.option import MOST_RESAMPLES, Option

if TYPE_CHECKING:
    import numpy as np

Location: TypeAlias = str | os.PathLike[str]
Seed: TypeAlias = "int | np.integer | np.random.Generator | np.random.RandomState | None"


class Reading(TypedDict, total=False):
    id_column: Annotated[str | None, Option("The column of sample IDs, in every table.", "NAME")]
    features_in: Annotated[
        Literal["rows", "columns"] | None,
        Option("Which way round the design's table is.", choices=("rows", "columns")),
    ]
    layer: Annotated[str | None, Option("The layer of an AnnData to read, or 'raw'.", "NAME")]
    na_values: Annotated[
        str | float | Sequence[str | float] | None,
        Option("More codes for a missing value, such as -999.", "CODE", repeatable=True),
    ]


class Computing(TypedDict, total=False):
    scheduler: Annotated[
        object,
        Option("Where Dask computes: an address, scheduler file, client or cluster.", "ADDRESS"),
    ]
    progress: Annotated[
        bool,
        Option(
            "Progress bars on standard error; a command on a terminal shows them.",
            default=False,
            parse=bool,
            flag="--progress/--no-progress",
        ),
    ]


class Storing(Computing, total=False):
    store: Annotated[
        Location | None,
        Option("A folder or URL that keeps the checkpoints and the result.", "STORE", flag="--out"),
    ]


class Running(Storing, total=False):
    device: Annotated[
        Literal["cpu", "cuda"],
        Option("Where the scan runs.", default="cpu", choices=("cpu", "cuda")),
    ]


class Samples(TypedDict, total=False):
    covariates: Annotated[
        object,
        Option("What to project out: a table, or columns of the response's or design's.", "FILE"),
    ]
    strata: Annotated[
        object,
        Option(
            "Groups to compare and permute within, each with its own intercept.",
            "NAME|FILE",
            repeatable=True,
            recorded="given",
            methods="comparing and permuting within strata",
        ),
    ]
    pcs: Annotated[
        int,
        Option(
            "How many principal components of the design to add to the covariates.",
            "K",
            default=0,
            parse=int,
            bounds=(0, 100),
            recorded="value",
            methods="projecting out {} principal components",
        ),
    ]
    keep: Annotated[object, Option("The samples to use.", "FILE")]


class FeatureFilters(TypedDict, total=False):
    exclude: Annotated[object, Option("The features to leave out.", "FILE|NAME")]
    min_mac: Annotated[
        float | None,
        Option(
            "The least minor allele count: 20 in a scan of genotypes, and otherwise 0.",
            "N",
            parse=float,
            bounds=(0, math.inf),
            recorded="value",
            methods="leaving out minor allele counts under {:g}",
        ),
    ]
    maf: Annotated[
        float,
        Option(
            "The least minor allele frequency.",
            "SHARE",
            default=0.0,
            parse=float,
            bounds=(0, 0.5),
            recorded="value",
            methods="leaving out minor allele frequencies under {:g}",
        ),
    ]
    max_missing: Annotated[
        float,
        Option(
            "The greatest share of missing values in a feature.",
            "SHARE",
            default=1.0,
            parse=float,
            bounds=(0, 1),
            recorded="value",
            methods="leaving out features over {:.0%} missing",
        ),
    ]


class Variants(TypedDict, total=False):
    feature_map: Annotated[
        object,
        Option("A table of the features' chromosomes and positions.", "FILE", flag="--map"),
    ]
    extract: Annotated[object, Option("The only features to use.", "FILE|NAME")]
    region: Annotated[
        str | None,
        Option(
            "The only part of the genome to use.",
            "CHR[:FROM-TO]",
            recorded="value",
            methods="only the region {}",
        ),
    ]
    min_info: Annotated[
        float | None,
        Option(
            "The least imputation quality.",
            "SCORE",
            parse=float,
            bounds=(0, 1),
            recorded="value",
            methods="leaving out imputation qualities under {:g}",
        ),
    ]
    condition: Annotated[
        str | Sequence[str] | None,
        Option("Variants to add to the covariates.", "VARIANT", repeatable=True),
    ]


class Differencing(TypedDict, total=False):
    difference: Annotated[
        int,
        Option(
            "How many times to difference time series.",
            "[D]",
            default=0,
            parse=int,
            bounds=(0, 2),
            implied=1,
            recorded="value",
            methods="differencing to order {}",
        ),
    ]


class Responses(TypedDict, total=False):
    column: Annotated[
        str | int | Sequence[str | int] | None,
        Option(
            "The columns to test, of the response's table or else of the design.",
            "NAME",
            repeatable=True,
        ),
    ]
    rank_normal: Annotated[
        bool,
        Option(
            "Use the normal quantiles of the response's ranks.",
            default=False,
            parse=bool,
            recorded="value",
            methods="a rank-based normal transform of the response",
        ),
    ]


class Family(TypedDict, total=False):
    family: Annotated[
        str,
        Option(
            "The kind of response: gaussian, binomial, cox or multiclass.",
            "NAME",
            default="auto",
            parse=str.lower,
        ),
    ]
    event: Annotated[
        object, Option("For survival times: who had the event, and who was censored.", "NAME")
    ]


class MixedModel(TypedDict, total=False):
    kinship: Annotated[
        object,
        Option(
            "The relatedness for a mixed model: a matrix, genotypes, or 'auto' for the design's.",
            "FILE|auto",
            recorded="given",
            methods="whitening by a one-component mixed model",
        ),
    ]


class Lags(TypedDict, total=False):
    lag: Annotated[
        int,
        Option(
            "Pair the response with the features and covariates this many periods earlier.",
            "K",
            default=0,
            parse=int,
            bounds=(0, 10**6),
            recorded="value",
            methods="lagging the features by {}",
        ),
    ]
    own_lags: Annotated[
        int | None,
        Option(
            "How many of a series' own earlier values to add to the covariates. By default AIC "
            "chooses, under a lag or when the rows are dated and dependent.",
            "K",
            parse=int,
            bounds=(0, 100),
            recorded="value",
        ),
    ]


class Replicating(TypedDict, total=False):
    n_resamples: Annotated[
        int | None,
        Option(
            "The fewest replicates of each null; it is rounded up to whole families.",
            "N",
            parse=int,
            bounds=(1, MOST_RESAMPLES),
            flag="--resamples",
        ),
    ]
    rng: Annotated[
        Seed, Option("The seed. Without one, one is drawn and recorded.", parse=int, flag="--seed")
    ]


class Level(TypedDict, total=False):
    alpha: Annotated[
        float,
        Option(
            "The level of the test.", default=0.05, parse=float, bounds=(0, 1), recorded="value"
        ),
    ]


class Resampling(Replicating, total=False):
    method: Annotated[
        str,
        Option(
            "The null: permutation, wild, multiplier or shift. 'auto' takes the larger p-value of "
            "the first two, or the multiplier when there is no response.",
            "NAME",
            default="auto",
            parse=str.lower,
        ),
    ]
    clusters: Annotated[
        object,
        Option(
            "Groups of dependent samples, which are resampled whole.",
            "NAME|FILE",
            recorded="given",
            methods="resampling whole clusters",
        ),
    ]


class TimeBlocks(TypedDict, total=False):
    block_length: Annotated[
        int | None,
        Option(
            "Resample a time series in blocks of this many samples.",
            "N",
            parse=int,
            bounds=(1, 10**6),
            recorded="value",
            methods="resampling blocks of {} samples",
        ),
    ]


class Screening(TypedDict, total=False):
    screened: Annotated[
        bool | None,
        Option(
            "State whether the features were picked by looking at the response.",
            parse=bool,
            flag="--screened/--not-screened",
            recorded="value",
        ),
    ]


class Searching(TypedDict, total=False):
    search: Annotated[
        Literal["auto", "exact"],
        Option(
            "'auto' is forward selection, then swaps; 'exact' is branch and bound.",
            default="auto",
            choices=("auto", "exact"),
        ),
    ]
    time_limit: Annotated[
        float | None,
        Option(
            "The seconds after which an exact search gives the best found.",
            "SECONDS",
            default=300.0,
            parse=float,
        ),
    ]
