"""From specs and options to cached programs of moves."""
