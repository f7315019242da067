"""The type that a person would give a column."""

import polars as pl

_NANOSECONDS_IN_A_DAY = 86_400 * 10**9


def narrowed(series: pl.Series) -> pl.Series:
    """Whole floats as integers, midnights as dates, and the time since midnight as a time of day."""
    if series.dtype == pl.Float64 and series.count():
        may_be_whole = (series[0] or 0.0).is_integer()  # a glance spares most columns of a wide table the passes
        return series.cast(pl.Int64) if may_be_whole and ((series % 1 == 0) & (series.abs() < 2**53)).all() else series
    if series.dtype == pl.Datetime and (series.dt.truncate("1d") == series).all():
        return series.cast(pl.Date)
    if series.dtype == pl.Duration:
        return (series.dt.total_nanoseconds() % _NANOSECONDS_IN_A_DAY).cast(pl.Time)
    return series
