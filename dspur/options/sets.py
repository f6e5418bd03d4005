"""The options that each function takes, and its command with it."""

from dspur.options.shared import (
    Computing,
    Dependence,
    Differencing,
    Family,
    FeatureFilters,
    Level,
    Reading,
    Replicating,
    Resampling,
    Responses,
    Running,
    Samples,
    Screening,
    Searching,
    TimeBlocks,
    Variants,
)


class ConvertOptions(Reading, Computing):
    pass


class PlanningOptions(Level, Replicating):
    pass


class _DesignOptions(Samples, FeatureFilters, Variants, Reading, Running):
    pass


class _FitOptions(Responses, Dependence, Differencing, _DesignOptions):
    pass


class DiagnoseOptions(Differencing, Replicating, _DesignOptions):
    pass


class MaxCorrelationOptions(Searching, _FitOptions):
    pass


class NullOptions(Searching, Family, Level, Resampling, TimeBlocks, _FitOptions):
    pass


class LinearTestOptions(Level, Resampling, TimeBlocks, Screening, _FitOptions):
    pass


class ScanOptions(Family, LinearTestOptions):
    pass


class DiscoveryOptions(Searching, ScanOptions):
    pass


class Options(DiscoveryOptions):
    """Every option. Those of a prepared study are all present."""
