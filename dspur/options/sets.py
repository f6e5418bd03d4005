"""The options that each function takes, and its command with it."""

from dspur.options.shared import (
    Computing,
    Differencing,
    Family,
    FeatureFilters,
    Lags,
    Level,
    MixedModel,
    Reading,
    Replicating,
    Resampling,
    Responses,
    Running,
    Samples,
    Screening,
    Searching,
    Storing,
    TimeBlocks,
    Variants,
)


class ConvertOptions(Reading, Computing):
    pass


class PlanningOptions(Level, Replicating):
    pass


class _DesignOptions(Samples, FeatureFilters, Variants, Reading, Running):
    pass


class _FitOptions(Responses, Lags, Differencing, _DesignOptions):
    pass


class DiagnoseOptions(Differencing, Replicating, _DesignOptions):
    pass


class MaxCorrelationOptions(Searching, MixedModel, _FitOptions):
    pass


class NullOptions(Searching, Family, Level, Resampling, TimeBlocks, MixedModel, _FitOptions):
    pass


class _TestOptions(Level, Resampling, TimeBlocks, Screening, _FitOptions):
    pass


class PredictionOptions(Family, _TestOptions):
    """With no kinship: whitening would remove the very signal that is tested."""


class LinearTestOptions(MixedModel, _TestOptions):
    pass


class ScanOptions(Family, LinearTestOptions):
    pass


class DiscoveryOptions(Searching, ScanOptions):
    pass


class CisOptions(Resampling, Responses, Samples, FeatureFilters, Variants, Reading, Storing):
    pass


class Options(DiscoveryOptions):
    """Every option. Those of a prepared study are all present."""
