"""The checks of the GPU bundle. docs/performance.md describes them."""
