"""The formats that `export` writes. Each takes records, and touches no store."""
