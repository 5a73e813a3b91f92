"""The comparison with other libraries. Run `python -m bench --help`."""
