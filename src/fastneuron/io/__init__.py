"""Model files, and models from and for other libraries."""
