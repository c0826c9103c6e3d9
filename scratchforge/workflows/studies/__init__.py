"""The `study` workflow. A package named `study` would shadow the function `scratchforge.workflows.study`."""
