"""Is my discovery better than chance? Maximum spurious correlation on your own design."""

import importlib
from typing import TYPE_CHECKING

from dspur.errors import InputError as InputError
from dspur.errors import RunError as RunError

__version__ = "0.2.0"

# Public names are imported on first use, so that `dspur --help` does not wait for NumPy.
_MODULES = {
    "open": "data.opening",
    "discovery_test": "analyses.discovery",
    "ChanceSelector": "analyses.discovery.estimator",
    "Discovery": "analyses.discovery.result",
    "exogeneity_test": "analyses.exogeneity",
    "Exogeneity": "analyses.exogeneity.result",
    "load": "analyses.loading",
    "MaxCorrelation": "analyses.max_correlation",
    "max_correlation": "analyses.max_correlation",
    "null_distribution": "analyses.null",
    "chance_path": "analyses.path",
    "ChancePath": "analyses.path.result",
    "association_scan": "analyses.scan",
    "AssociationScan": "analyses.scan.result",
    "cis_scan": "analyses.cis",
    "CisScan": "analyses.cis.result",
    "prediction_test": "analyses.prediction",
    "Prediction": "analyses.prediction.result",
    "plan_study": "analyses.planning",
    "StudyPlan": "analyses.planning.result",
    "Design": "data.design",
    "convert": "engine.converting",
    "SCAD": "selection.estimators",
    "AdaptiveLasso": "selection.estimators",
    "DantzigSelector": "selection.estimators",
    "Lasso": "selection.estimators",
    "Diagnosis": "theory.diagnosis",
    "diagnose": "theory.diagnosis",
    "orlicz_norms": "theory.diagnosis",
    "restricted_eigenvalue": "theory.diagnosis",
    "sparse_eigenvalues": "theory.diagnosis",
    "gaussian_limit": "theory.gaussian",
    "schur_limit": "theory.gaussian",
    "increment_law": "theory.laws",
    "limit_law": "theory.laws",
    "planning_null": "theory.planning",
    "Check": "verdicts.checks",
    "NullDistribution": "verdicts.null",
    "Result": "verdicts.results",
    "Results": "verdicts.several",
}

if TYPE_CHECKING:
    from dspur import reference as reference
    from dspur.analyses.cis import cis_scan as cis_scan
    from dspur.analyses.cis.result import CisScan as CisScan
    from dspur.analyses.discovery import discovery_test as discovery_test
    from dspur.analyses.discovery.estimator import ChanceSelector as ChanceSelector
    from dspur.analyses.discovery.result import Discovery as Discovery
    from dspur.analyses.exogeneity import exogeneity_test as exogeneity_test
    from dspur.analyses.exogeneity.result import Exogeneity as Exogeneity
    from dspur.analyses.loading import load as load
    from dspur.analyses.max_correlation import MaxCorrelation as MaxCorrelation
    from dspur.analyses.max_correlation import max_correlation as max_correlation
    from dspur.analyses.null import null_distribution as null_distribution
    from dspur.analyses.path import chance_path as chance_path
    from dspur.analyses.path.result import ChancePath as ChancePath
    from dspur.analyses.planning import plan_study as plan_study
    from dspur.analyses.planning.result import StudyPlan as StudyPlan
    from dspur.analyses.prediction import prediction_test as prediction_test
    from dspur.analyses.prediction.result import Prediction as Prediction
    from dspur.analyses.scan import association_scan as association_scan
    from dspur.analyses.scan.result import AssociationScan as AssociationScan
    from dspur.data.design import Design as Design
    from dspur.data.opening import open_design
    from dspur.engine.converting import convert as convert
    from dspur.selection.estimators import SCAD as SCAD
    from dspur.selection.estimators import AdaptiveLasso as AdaptiveLasso
    from dspur.selection.estimators import DantzigSelector as DantzigSelector
    from dspur.selection.estimators import Lasso as Lasso
    from dspur.theory.diagnosis import Diagnosis as Diagnosis
    from dspur.theory.diagnosis import diagnose as diagnose
    from dspur.theory.diagnosis import orlicz_norms as orlicz_norms
    from dspur.theory.diagnosis import restricted_eigenvalue as restricted_eigenvalue
    from dspur.theory.diagnosis import sparse_eigenvalues as sparse_eigenvalues
    from dspur.theory.gaussian import gaussian_limit as gaussian_limit
    from dspur.theory.gaussian import schur_limit as schur_limit
    from dspur.theory.laws import increment_law as increment_law
    from dspur.theory.laws import limit_law as limit_law
    from dspur.theory.planning import planning_null as planning_null
    from dspur.verdicts.checks import Check as Check
    from dspur.verdicts.null import NullDistribution as NullDistribution
    from dspur.verdicts.results import Result as Result
    from dspur.verdicts.several import Results as Results

    open = open_design
else:
    __all__ = ["InputError", "RunError", "reference", *(_MODULES.keys() - {"open"})]

    def __getattr__(name: str) -> object:
        if name == "reference":
            return importlib.import_module("dspur.reference")
        if name not in _MODULES:
            raise AttributeError(f"module 'dspur' has no attribute {name!r}")
        module = importlib.import_module(f"dspur.{_MODULES[name]}")
        return getattr(module, "open_design" if name == "open" else name)

    def __dir__() -> list[str]:
        return [*__all__, "open"]
