"""Real shared objects, written with no compiler, that stand in for a vendor's libraries."""

from bakeproof.standins.writer import Symbol, write_library

__all__ = ["Symbol", "write_library"]
