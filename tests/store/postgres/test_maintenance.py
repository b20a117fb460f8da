"""What a purge leaves in the database's own files."""

from tests.support.postgres import run_sql

# Of tables, indexes, TOAST and the catalogue, with the planner's samples.
FILES_WITH = """
    SELECT relname FROM pg_class WHERE pg_relation_filepath(oid) IS NOT NULL AND NOT relisshared
    AND position(%s IN pg_read_binary_file(pg_relation_filepath(oid))) > 0
"""


def test_a_purged_text_is_in_none_of_the_tables_files(cli, postgres_url):
    def files_with(word):
        run_sql(postgres_url, "CHECKPOINT")
        return {name for (name,) in run_sql(postgres_url, FILES_WITH, [word.encode()])}

    for text in ("The vault's word is zanzibarqx.", "The cache is Redis.", "The queue is RabbitMQ."):
        cli("add", text, MEMORY_DB=postgres_url)
    run_sql(postgres_url, "ANALYZE")
    assert files_with("zanzibarqx") >= {"memories", "passages", "passages_by_word", "vocabulary"}
    cli("forget", "1", "--purge", "--yes", MEMORY_DB=postgres_url)
    assert files_with("zanzibarqx") == set()
    assert "memories" in files_with("RabbitMQ")
