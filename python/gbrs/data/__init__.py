"""Conversion of arrays, lists and data frames to the buffers that the core reads."""
