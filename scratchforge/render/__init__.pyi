from .pipeline import render as render
