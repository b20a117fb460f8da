"""SQL that runs on both back ends, grouped by feature. Each function takes a `Tx`."""
