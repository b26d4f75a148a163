"""Readers that turn CSV, Excel, JSON and Parquet files into tables of text."""
