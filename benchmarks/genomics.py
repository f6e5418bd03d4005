"""Whole `dspur scan` and `dspur check` processes on PLINK files, one core each. Needs plink1.9."""

import json
import sys
import tempfile
from pathlib import Path

from common import DSPUR, fastest, np, process, seconds, table, write_bed, write_table

rng = np.random.default_rng(0)
N, PERMUTATIONS = 2500, 10_000


def dspur(command, bed, traits, *options):
    elapsed, memory, output = process(
        *DSPUR, command, bed, "--response", traits, "--seed", 1, "--json", *options
    )
    return elapsed, memory, json.loads(output)


def scan(bed, traits, *options):
    return dspur(
        "scan", bed, traits, "--method", "permutation", "--resamples", PERMUTATIONS, *options
    )


def peers(folder):
    """Peers' times are linear in variants (and nilearn's in permutations), so they get part."""
    from nilearn.mass_univariate import permuted_ols

    import dspur as library

    whole, y = write_bed(folder / "whole", N, 250_000, rng), rng.standard_normal(N)
    scan(write_bed(folder / "warm", N, 100, rng), write_table(folder / "y.txt", N, y=y))

    def rows():
        for kind, trait, count in (
            ("quantitative", y, 1000),
            ("case/control", 1 + (y > 0), 10_000),
        ):
            traits, part = (
                write_table(folder / f"{count}.txt", N, y=trait),
                write_bed(folder / "part", N, count, rng),
            )
            ours = min(scan(whole, traits)[0] for _ in range(2))
            plink = [
                "plink1.9",
                "--bfile",
                folder / "part",
                "--pheno",
                traits,
                "--allow-no-sex",
                "--threads",
                1,
                "--seed",
                1,
                "--out",
                folder / "plink",
            ]
            theirs = (
                process(*plink, "--assoc", f"mperm={PERMUTATIONS}", "--mperm-save")[0]
                * 250_000
                / count
            )
            best = np.quantile(np.loadtxt(folder / "plink.mperm.dump.best")[1:, 1], 0.95)
            threshold = np.sqrt(
                best / (best + N - 2) if kind == "quantitative" else best / N
            )  # t², or χ²
            agreement = f"{scan(part, traits)[2]['threshold']:.4f}, {threshold:.4f}"
            yield (
                f"PLINK 1.9, {kind}",
                f"{count:,} variants",
                seconds(theirs),
                seconds(ours),
                f"{theirs / ours:.0f}×",
                agreement,
            )
            if kind == "quantitative":
                X = library.open(part).array.compute()
                theirs = (
                    fastest(permuted_ols, y[:, None], X, n_perm=1000, verbose=0, repeats=1)[0]
                    * 250
                    * 10
                )
                yield (
                    "nilearn permuted_ols",
                    "1,000 variants, 1,000 permutations",
                    seconds(theirs),
                    seconds(ours),
                    f"{theirs / ours:.0f}×",
                    "",
                )

    table(
        [
            "peer",
            "timed on",
            "peer, scaled",
            "dspur",
            "ratio",
            "thresholds on the part (dspur, peer)",
        ],
        rows(),
    )
    gaps = write_bed(folder / "gaps", N, 250_000, rng, missing=0.02)
    covariates = write_table(
        folder / "c.txt", N, **{f"c{k}": rng.standard_normal(N) for k in range(10)}
    )
    plain, adjusted = (
        min(scan(*arguments)[0] for _ in range(2))
        for arguments in (
            (whole, folder / "y.txt"),
            (gaps, folder / "y.txt", "--covariates", covariates),
        )
    )
    table(
        ["plain scan", "10 covariates, 2% missing", "ratio"],
        [(seconds(plain), seconds(adjusted), f"{adjusted / plain:.2f}")],
    )


def memory(folder):
    """The trait depends on the first variant, so check also tests a second feature."""
    import dspur as library

    def rows():
        for n, p, commands in [
            (N, 400_000, ["scan", "check"]),
            (N, 1_000_000, ["exogeneity"]),
            (N, 4_000_000, ["scan", "check"]),
            (200_000, 20_000, ["scan", "check"]),
        ]:
            bed = write_bed(folder / "large", n, p, rng)
            first = library.open(bed).array[:, 0].compute()
            traits = write_table(
                folder / "y.txt",
                n,
                y=20 * first / np.sqrt(n) / first.std() + rng.standard_normal(n),
            )
            for command in commands:
                run = (
                    scan(bed, traits)
                    if command == "scan"
                    else dspur(command, bed, traits, "--method", "permutation")
                )
                yield command, f"{n:,} × {p:,}", seconds(run[0]), f"{run[1]:.2f} GB"

    table(["command", "design", "time", "peak memory"], rows())


def kinship(folder):
    """The mixed model at its limit of samples."""
    n, p = 20_000, 2000
    bed, traits = write_bed(folder / "kin", n, p, rng), folder / "y.txt"
    write_table(traits, n, y=rng.standard_normal(n))
    elapsed, peak, _ = dspur("check", bed, traits, "--kinship", "auto")
    row = "check --kinship auto", f"{n:,} × {p:,}", seconds(elapsed), f"{peak:.1f} GB"
    table(["command", "design", "time", "peak memory"], [row])


if __name__ == "__main__":
    for name in sys.argv[1:] or ["peers", "memory", "kinship"]:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](Path(scratch))
