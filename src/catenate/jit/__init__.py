"""Turns annotated Python functions into machine code, and keeps that code on disk."""
