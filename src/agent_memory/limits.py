"""Size limits that the tools enforce."""

TEXT_CHARS = 100_000
QUERY_CHARS = 10_000
SOURCE_CHARS = 500
PATH_CHARS = 500
CUES = 5
CUE_CHARS = 300
NAME_CHARS = 200
LIST_ITEMS = 100
RESULTS = 50
DOCUMENT_BYTES = 50 * 1024 * 1024
# Ids are signed 64-bit integers in both back ends.
LARGEST_ID = 2**63 - 1
