"""Resumable chains of the stock commands, from raw text to a score."""
