"""The deployment files, as far as they can be run without a container engine."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agent_memory.config import Settings
from benchmarks.support.server import Server, ToolError
from benchmarks.team import failover
from tests.support.pages import ROOT
from tests.support.postgres import scratch_database

DOCKERFILE = [
    line.split(" ", 1)
    for line in (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    if line and not line.startswith("#")
]


def instructions(name):
    return [rest for instruction, rest in DOCKERFILE if instruction == name]


def program(name):
    found = subprocess.run([ROOT / "deploy" / "programs", name], capture_output=True, text=True)
    if found.returncode:
        pytest.skip(found.stderr)
    return Path(found.stdout.strip())


def test_killing_one_of_two_replicas_under_32_clients_loses_no_acknowledged_write(postgres_server, environ):
    program("traefik")
    outcome = failover.Outcome()
    with failover.local_cluster(environ) as cluster:
        with pytest.raises(ToolError, match="401"):
            Server(cluster.proxy().port).call("memory_stats")
        failover.write_through_a_kill(cluster, 32, 4, outcome)
    assert outcome.acknowledged_before_kill < 128
    assert (len(outcome.acknowledged), outcome.stored, outcome.lost) == (128, 128, 0)


def test_a_store_comes_back_from_pg_dump(cli, postgres_url, postgres_server):
    programs = program("postgres")
    cli("add", "The cache is Redis.", MEMORY_DB=postgres_url)
    dump = subprocess.run([programs / "pg_dump", "-Fc", postgres_url], check=True, stdout=subprocess.PIPE).stdout
    with scratch_database(postgres_server) as restored:
        subprocess.run([programs / "pg_restore", "--dbname", restored], input=dump, check=True)
        cli("verify", MEMORY_DB=restored)
        cli("add", "The queue is RabbitMQ.", MEMORY_DB=restored)
        for mode in ("keyword", "semantic"):
            hits = cli("search", "Redis cache", "--mode", mode, "--json", MEMORY_DB=restored).json()["results"]
            assert hits[0]["id"] == 1


def test_the_compose_file_is_valid_and_sets_only_known_settings(postgres_server):
    command = [program("compose") / "docker-compose", "--env-file", os.devnull, "config", "--format", "json"]

    def config(**environ):
        return subprocess.run(command, cwd=ROOT, env=environ, capture_output=True, text=True)

    assert "Set POSTGRES_PASSWORD" in config().stderr
    services = json.loads(config(POSTGRES_PASSWORD="p@ss/word").stdout)["services"]
    assert services["replica-1"] == services["replica-2"]
    given = services["replica-1"]["environment"]
    assert given.pop("PGPASSWORD") == services["database"]["environment"]["POSTGRES_PASSWORD"]
    assert set(given) <= {field.alias for field in Settings.model_fields.values()}
    assert [port["host_ip"] for service in services.values() for port in service.get("ports", ())] == ["127.0.0.1"]
    assert Path(services["proxy"]["volumes"][0]["source"]).is_file()


def test_the_image_copies_only_files_that_exist_and_that_dockerignore_lets_through():
    copied = {name for line in instructions("COPY") if "--from" not in line for name in shlex.split(line)[:-1]}
    assert copied == {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert [name for name in copied if not (ROOT / name).exists()] == []
    assert int(instructions("USER")[-1]) != 0


def test_the_images_health_check_tells_a_well_server_from_an_unwell_one(serve, environ, tmp_path):
    check = json.loads(instructions("HEALTHCHECK")[0].partition(" CMD ")[2])

    def passes(**settings):
        server = serve(**settings)
        finished = subprocess.run([sys.executable, *check[1:]], env=os.environ | environ)
        server.stop()
        return finished.returncode == 0

    (damaged := tmp_path / "damaged.db").write_text("Not a database. " * 99)
    assert passes() and not passes(MEMORY_DB=damaged)
