"""The curation commands, as a person reads them."""

import pytest

from tests.support.samples import NOTE


@pytest.mark.usefixtures("no_embedder")
def test_a_memory_is_corrected_linked_and_forgotten_from_the_command_line(cli):
    cli("add", "TileCache holds 10 GB.", "--tag", "maps")
    cli("add", "TileCache is slow to warm.")
    assert "version 2" in cli("update", 1, "-", "--tag", "", "--pinned", stdin="TileCache holds 20 GB.").out
    assert cli("show", 1, "--json").json()["memories"][0]["tags"] == []
    assert "holds 10 GB" in cli("show", 1, "--history").out
    assert "shares tilecache with Memory 1" in cli("related", 1, "--edge", "entity").out
    assert cli("forget", 1, 2).out.count("archived") == 2
    assert "No current memory" in cli("related", "TileCache").out
    assert "restored" in cli("forget", 2, "--undo").out


@pytest.mark.usefixtures("no_embedder")
def test_maintenance_says_whether_it_acted(cli):
    assert "nothing to do" in cli("maintain", "retention").out
    cli("add", "Sign every tag.")
    cli("add", "Sign every tag")
    assert "Would make 1 change" in cli("maintain", "merge_duplicates").out
    assert "Made 1 change" in cli("maintain", "merge_duplicates", "--apply").out


@pytest.mark.usefixtures("no_embedder")
@pytest.mark.parametrize(
    ("words", "way_out"),
    [
        (["forget"], "either `id` or `document`"),
        (["forget", 1, "--purge", "--undo"], "either --purge or --undo"),
        (["trust", 1, "--level", "boss"], "'imported', 'agent' or 'user'"),
        (["maintain", "promote"], "needs `ids`"),
        (["update", 1, "--occurred-at", "2024-01-01"], "Pass `text` too"),
    ],
)
def test_a_mistake_gets_one_line_with_the_way_out(cli, words, way_out):
    finished = cli(*words, check=False)
    assert finished.code == 1 and way_out in finished.err and finished.err.count("\n") == 1


OTHER = "Blurry thumbnails were traced to Imgproxy's quality setting."


@pytest.mark.usefixtures("provider")
def test_consolidate_takes_every_batch_with_all_and_fails_aloud(cli, api):
    for project in "abc":
        api.save(NOTE, project=project)
        api.save(OTHER, project=project)
    assert "No model is in use" in cli("consolidate", MEMORY_PROVIDER="none").out
    failed = cli("consolidate", check=False, LMSTUDIO_API_KEY="mistyped")
    assert (failed.code, failed.out) == (1, "") and "Bad key" in failed.err
    assert "4 more" in cli("consolidate").out
    done = cli("consolidate", "--all", "--json").json()
    assert (done["consolidated"], len(done["insights"])) == (4, 2) and "remaining" not in done
    assert "Nothing to consolidate" in cli("consolidate").out
