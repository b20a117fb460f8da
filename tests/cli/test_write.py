import os
import subprocess
import sys


def test_standard_input_is_read_as_utf_8_whatever_the_consoles_code_page(no_embedder, exported, agent):
    text = "Das Café kostet 5 €, 日本語."
    command = [sys.executable, "-m", "agent_memory", "add", "-"]
    subprocess.run(command, input=text.encode(), env=os.environ | {"PYTHONIOENCODING": "cp1252"}, check=True)
    assert agent.memory(1)["text"] == text
