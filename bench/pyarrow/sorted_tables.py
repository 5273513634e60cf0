"""Writes a CSV file's rows as Parquet, with small row groups and with pyarrow's own.

Usage: sorted_tables.py CSV FOLDER
"""

import sys

import pyarrow.parquet as pq
from pyarrow import csv

table = csv.read_csv(sys.argv[1])
pq.write_table(table, f"{sys.argv[2]}/small-groups.parquet", row_group_size=10_000)
pq.write_table(table, f"{sys.argv[2]}/large-groups.parquet")
