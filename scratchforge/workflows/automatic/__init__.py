"""The `auto` workflow. A package named `auto` would shadow the function `scratchforge.workflows.auto`."""
