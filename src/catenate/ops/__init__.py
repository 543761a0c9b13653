"""The public functions and tensor types."""
