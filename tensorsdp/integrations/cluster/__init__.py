"""Parquet to Parquet on a dask.distributed cluster: the engine of `tensorsdp run --workers`.

The client reads only the files' footers. Each worker reads a partition, writes its part of the output, and
sends back its `Summary`.
"""
