"""Single features against a response, with the study's own family-wise threshold."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Unpack

from dspur.analyses.scan.export import Export
from dspur.analyses.scan.hits import hit_table
from dspur.analyses.scan.loci import Clumping
from dspur.analyses.scan.maxima import Maxima, scan_traits
from dspur.analyses.scan.result import AssociationScan
from dspur.analyses.scan.second_wild import given_the_lead
from dspur.kernels.scan import Top
from dspur.options.keywords import with_options
from dspur.options.option import whole
from dspur.options.sets import ScanOptions
from dspur.options.shared import Location
from dspur.report.text import percent
from dspur.study import marginals, mixed
from dspur.study.outcomes import FAMILIES
from dspur.study.run import Run
from dspur.study.study import prepare
from dspur.study.trait import Trait
from dspur.verdicts.checks import Checker, refuse_copy
from dspur.verdicts.features import peak_table
from dspur.verdicts.jobs import Job
from dspur.verdicts.replicates import null_of
from dspur.verdicts.rule import BEATS, CHANCE, Answer, Evidence, decide
from dspur.verdicts.several import Results, unpackaged

RESAMPLES = 4999
MIN_MAC = 20
_NO_PROOF = "That does not show that there is no effect: this study may be too small to show it."


@with_options
def association_scan(
    X: object,
    y: object = None,
    *,
    top: int = 1000,
    export: Location | None = None,
    export_format: str = "table",
    clump_kb: float = 250,
    clump_r2: float = 0.5,
    **options: Unpack[ScanOptions],
) -> AssociationScan | Results[AssociationScan]:
    """Test every column of `X` against `y`, with p-values adjusted for the whole scan.

    Parameters
    ----------
    X
        The design, samples × features: anything that `dspur.open` takes. In a genotype file,
        variants with a minor allele count under 20 are left out unless `min_mac` says otherwise.
    y
        The response, a table of several, a file, or the name of a column of the design. A PLINK
        fileset's own phenotype is the default.
    top
        How many features to keep even if they are not significant.
    export
        A .tsv, .csv or .parquet file to which every feature is written.
    export_format
        "table", or "gwas-ssf" for the GWAS Catalog's format, with a file for each response.
    clump_kb, clump_r2
        A locus takes the significant variants within that distance and r² of its lead.
    """
    clumping = Clumping(clump_kb, clump_r2)
    study = prepare(X, y, options, n_resamples=RESAMPLES, min_mac=MIN_MAC, families=FAMILIES)
    top = min(whole("top", top, 1, 10**7), study.design.shape[1])
    destination = Export.of(export, export_format, study, y)
    job = Job(study, AssociationScan, {"top": top, "clump_kb": clump_kb, "clump_r2": clump_r2})
    answer = job.stored
    if answer is None or destination:
        with job.running() as run:
            runs: Iterable[Run] = mixed.whitened(run, sex_apart=True)
            if destination:  # it needs each trait's models again
                runs = list(runs)
            if answer is None:
                answer = job.keep(result for each in runs for result in _scan(each, top, clumping))
            if destination:
                destination.write(runs, unpackaged(answer))
    return answer


def _scan(run: Run, top: int, clumping: Clumping) -> Iterator[AssociationScan]:
    scanned = list(scan_traits(run, top))
    tops = [profile.columns[profile.columns >= 0] for profile, _ in scanned]
    measured = marginals.exact_for_each(run, tops)
    checker = Checker(run)
    for trait, (profile, maxima), leaders in zip(run.traits, scanned, measured, strict=True):
        yield _judge(run, trait, profile, maxima, leaders.ranked(), checker, clumping)


def _judge(
    run: Run,
    trait: Trait,
    profile: Top,
    maxima: list[Maxima],
    leaders: marginals.Marginals,
    checker: Checker,
    clumping: Clumping,
) -> AssociationScan:
    study, alpha = run.study, run.study.alpha
    null = null_of(run, trait, [each.best for each in maxima], profile.status_counts)
    leading = leaders.position
    refuse_copy(run, trait, leading)
    contrast = marginals.strongest_contrast(run, trait, leading[0])
    evidence = Evidence.of(null, abs(leaders.correlation[0]))
    if evidence.pvalue <= alpha:
        null, maxima = given_the_lead(run, trait, leaders, null, maxima)
        evidence = replace(evidence, null=null)
    hits = hit_table(run, trait, leaders, null, maxima)
    count = int(hits["significant"].sum())
    tables = clumping.tables(run, trait, hits)
    null.notes += clumping.advice(run, trait, tables["loci"])
    passing = _passing(count, len(tables["loci"]))
    bar = f"the threshold that noise exceeds in {percent(alpha)} of such scans."
    threshold = null.quantile(1 - alpha)
    verdict = decide(
        study,
        contrast,
        evidence,
        checker.check(contrast, leading, evidence.pvalues, threshold=threshold),
        significant=Answer(BEATS, f"{passing} {bar}"),
        otherwise=Answer(CHANCE, f"No feature passes {bar} {_NO_PROOF}"),
    )
    return AssociationScan(
        threshold=threshold,
        threshold_interval=null.quantile_interval(1 - alpha),
        threshold_pvalue=float(null.nominal_pvalue(threshold)),
        bonferroni=alpha / (null.n_tested * len(trait.contrasts)),
        peaks=peak_table(profile, study.design.labels),
        histogram=profile.histogram,
        envelope=checker.envelope(contrast),
        **tables,
        **verdict,
        **null.record(),
    )


def _passing(features: int, loci: int) -> str:
    if features == 1:
        return "1 feature passes"
    if not loci:
        return f"{features:,} features pass"
    where = "1 locus" if loci == 1 else f"{loci:,} loci"
    return f"{features:,} features in {where} pass"
