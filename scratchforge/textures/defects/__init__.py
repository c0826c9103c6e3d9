"""Defect models, their distribution, and rasterization."""
