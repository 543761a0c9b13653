"""One file per array library: describe, allocate, view and hand over."""
