"""Prints a table's rows as lines of JSON. The variables PYICEBERG_CATALOG__REST__* describe its catalog."""

import json
import sys

from pyiceberg.catalog import load_catalog  # type: ignore[import-not-found]

table, row_filter = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else "true"
scan = load_catalog("rest").load_table(table).scan(row_filter=row_filter)
for row in scan.to_arrow().to_pylist():
    print(json.dumps(row, default=str))
