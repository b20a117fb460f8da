"""Size limits."""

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
# Our own exports are exempt, since they are read line by line.
IMPORT_BYTES = 100 * 1024 * 1024
# A file whose lines are traced to their turns and commits.
SOURCE_FILE_BYTES = 5 * 1024 * 1024
# Ten calls a second: far above one busy agent, and far below what one server can answer.
DEFAULT_CALLS_PER_MINUTE = 600
# Ids are signed 64-bit integers in both back ends.
LARGEST_ID = 2**63 - 1
# What is kept of a captured turn, and of a commit.
PROMPT_CHARS = 1000
ANSWER_CHARS = 2000
FAILURES = 5
COMMAND_CHARS = 300
ERROR_CHARS = 400
LINE_HASHES = 2000
COMMIT_CHARS = 4000
LEARNT_COMMITS = 2000
