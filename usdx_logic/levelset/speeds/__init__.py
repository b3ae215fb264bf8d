"""The speed terms, one to a file. docs/kernels.md shows how to add one."""
