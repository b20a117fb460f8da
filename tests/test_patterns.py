import subprocess
import sys

# In a process of its own, to see each pattern as its module compiles it.
LIST_POSSESSIVE_GROUPS = """
import importlib, pkgutil, re, sys
from re import _compiler, _parser
import agent_memory

def repeats_a_group(node):
    if isinstance(node, tuple) and node and node[0] is _parser.POSSESSIVE_REPEAT and not _compiler._simple(node[1][2]):
        return True
    return isinstance(node, tuple | list | _parser.SubPattern) and any(map(repeats_a_group, node))

def compile(pattern, flags=0, real=re.compile):
    if sys._getframe(1).f_globals["__name__"].startswith(("agent_memory", "__main__")):
        if repeats_a_group(_parser.parse(pattern, flags)):
            print(ascii(pattern))
    return real(pattern, flags)

re.compile = compile
re.compile("(?:ab?c)*+")
slow = ("dashboard", "playground", "adk", "runtime", "providers", "protocol", "consent", "postgres")
for module in pkgutil.walk_packages(agent_memory.__path__, "agent_memory."):
    if set(module.name.split(".")).isdisjoint(slow):
        importlib.import_module(module.name)
"""


def test_no_pattern_repeats_a_group_possessively():
    """Before Python 3.11.5, as on Debian 12, `(?:…)*+` can match wrongly or never end. `(?>(?:…)*)` means the same."""
    listed = subprocess.run([sys.executable, "-c", LIST_POSSESSIVE_GROUPS], capture_output=True, text=True, check=True)

    assert listed.stdout.splitlines() == ["'(?:ab?c)*+'"]
