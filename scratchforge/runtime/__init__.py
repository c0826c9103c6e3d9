"""Infrastructure for every other package: errors, configs, files, manifests, progress and worker pools.

Import from the modules, so that `--help` loads none of their dependencies.
"""
