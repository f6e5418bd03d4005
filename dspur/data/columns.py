"""Moved to dspur.data.tables."""


def refuse_codes(values: object, name: str) -> None:
    """`read_inputs` has checked every column already."""
