"""What chance is: one class for each way of making replicates of a response."""

from dspur.nulls.base import Null
from dspur.nulls.exchange import Exchange
from dspur.nulls.multiplier import Multiplier
from dspur.nulls.permutation import Permutation
from dspur.nulls.shift import Shift
from dspur.nulls.wild import Wild

__all__ = ["NULLS", "Exchange", "Multiplier", "Null", "Permutation", "Shift", "Wild"]

NULLS: dict[str, type[Null]] = {null.name: null for null in (Permutation, Wild, Multiplier, Shift)}
