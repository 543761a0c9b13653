"""Plain Python and NumPy: specs, rules, moves, errors and settings."""
