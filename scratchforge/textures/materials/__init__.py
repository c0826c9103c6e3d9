"""Surface finishes and their tiling patterns."""
