"""Single features against a response, with the study's own family-wise threshold."""

from collections.abc import Iterable, Iterator
from typing import Unpack

from dspur.analyses.scan import export as exports
from dspur.analyses.scan.hits import Maxima, hit_table, scan_traits
from dspur.analyses.scan.result import AssociationScan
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
from dspur.verdicts.several import Results, packaged

RESAMPLES = 4999
MIN_MAC = 20


@with_options
def association_scan(
    X: object,
    y: object = None,
    *,
    top: int = 1000,
    export: Location | None = None,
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
    """
    study = prepare(X, y, options, n_resamples=RESAMPLES, min_mac=MIN_MAC, families=FAMILIES)
    top = min(whole("top", top, 1, 10**7), study.design.shape[1])
    destination = None if export is None else study.destination(export, y)
    job = Job(study, AssociationScan, {"top": top})
    results = job.stored
    if destination or not results:
        with job.running() as run:
            runs: Iterable[Run] = mixed.whitened(run, sex_apart=True)
            if destination:  # it needs each trait's models again
                runs = list(runs)
            if not results:
                results = [result for each in runs for result in _scan(each, top)]
                job.keep(run, results)
            if destination:
                exports.write(destination, runs, results)
    return packaged(results, study.several)


def _scan(run: Run, top: int) -> Iterator[AssociationScan]:
    checker = Checker(run)
    for trait, maxima in zip(run.traits, scan_traits(run, top), strict=True):
        yield _judge(run, trait, maxima, checker)


def _judge(run: Run, trait: Trait, maxima: Maxima, checker: Checker) -> AssociationScan:
    study, alpha = run.study, run.study.alpha
    null = null_of(run, trait, maxima.replicates, maxima.profile.fates)
    hits = hit_table(run, trait, maxima, null)
    leading = hits["column"].to_numpy()
    refuse_copy(run, trait, leading)
    contrast = marginals.strongest_contrast(run, trait, leading[0])
    evidence = Evidence.of(null, abs(hits["correlation"].iloc[0]))
    count = int(hits["significant"].sum())
    passing = "1 feature passes" if count == 1 else f"{count:,} features pass"
    bar = f"the threshold that noise exceeds in {percent(alpha)} of such scans."
    verdict = decide(
        study,
        contrast,
        evidence,
        checker.check(contrast, leading, evidence.pvalues),
        significant=Answer(BEATS, f"{passing} {bar}"),
        otherwise=Answer(CHANCE, f"No feature passes {bar}"),
    )
    threshold = null.quantile(1 - alpha)
    return AssociationScan(
        threshold=threshold,
        threshold_interval=null.quantile_interval(1 - alpha),
        threshold_pvalue=float(null.nominal_pvalue(threshold)),
        bonferroni=alpha / (null.n_tested * len(trait.contrasts)),
        hits=hits,
        peaks=peak_table(maxima.profile, study.design.labels),
        histogram=maxima.profile.histogram,
        envelope=checker.envelope(contrast),
        **verdict,
        **null.record(),
    )
