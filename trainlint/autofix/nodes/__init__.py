"""Read and build LibCST nodes. Nothing here changes a file."""
