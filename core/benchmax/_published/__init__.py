"""The import paths of the other project named `benchmax`, so that files written for it load unchanged.

`_paths.py` says which module here, or in another distribution, serves each path. The rest is imported on demand.
"""
