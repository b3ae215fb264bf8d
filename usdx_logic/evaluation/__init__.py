"""How close results are to a reference."""
