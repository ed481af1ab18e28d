"""Example pipelines. `ducknorm demo` copies them beside the warehouse that they read."""
