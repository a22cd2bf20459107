"""The job files beside this folder are only checked, and never run."""
