"""Fitting a recipe to photographs: poses, matched scenes and the parameter search."""
