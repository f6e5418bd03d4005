"""The shared options that apply to `cis_scan`."""

from dspur.options.shared import (
    FeatureFilters,
    Reading,
    Resampling,
    Responses,
    Samples,
    Storing,
    Variants,
)


class CisOptions(Resampling, Responses, Samples, FeatureFilters, Variants, Reading, Storing):
    pass
