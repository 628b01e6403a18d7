"""Loads one model from each format, uncached, beside zTensor and the format's own library."""
