"""Long-term memory for coding agents."""

__version__ = "0.1.0"

# Every hook imports this file, so it imports nothing itself, not even `typing`. A name is loaded on first use.
_EXPORTS = {
    "api": ("AgentMemory",),
    "errors": ("AccessError", "AgentMemoryError", "ConfigError", "InvalidInputError", "NotFoundError", "StoreError"),
    "schemas.admin": ("StatsReply",),
    "schemas.consolidate": ("ConsolidateReply",),
    "schemas.curate": ("Change", "ForgetReply", "MaintainReply"),
    "schemas.documents": ("DocumentInfo", "LoadReply", "ReadReply"),
    "schemas.memories": ("GetReply", "Hit", "PastVersion", "WholeMemory"),
    "schemas.recall": ("BriefReply", "Neighbour", "QueryReply", "RelatedReply"),
    "schemas.search": ("SearchReply",),
    "schemas.write": ("IngestReply", "UpdateReply"),
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.api import AgentMemory as AgentMemory
    from agent_memory.errors import AccessError as AccessError
    from agent_memory.errors import AgentMemoryError as AgentMemoryError
    from agent_memory.errors import ConfigError as ConfigError
    from agent_memory.errors import InvalidInputError as InvalidInputError
    from agent_memory.errors import NotFoundError as NotFoundError
    from agent_memory.errors import StoreError as StoreError
    from agent_memory.schemas.admin import StatsReply as StatsReply
    from agent_memory.schemas.consolidate import ConsolidateReply as ConsolidateReply
    from agent_memory.schemas.curate import Change as Change
    from agent_memory.schemas.curate import ForgetReply as ForgetReply
    from agent_memory.schemas.curate import MaintainReply as MaintainReply
    from agent_memory.schemas.documents import DocumentInfo as DocumentInfo
    from agent_memory.schemas.documents import LoadReply as LoadReply
    from agent_memory.schemas.documents import ReadReply as ReadReply
    from agent_memory.schemas.memories import GetReply as GetReply
    from agent_memory.schemas.memories import Hit as Hit
    from agent_memory.schemas.memories import PastVersion as PastVersion
    from agent_memory.schemas.memories import WholeMemory as WholeMemory
    from agent_memory.schemas.recall import BriefReply as BriefReply
    from agent_memory.schemas.recall import Neighbour as Neighbour
    from agent_memory.schemas.recall import QueryReply as QueryReply
    from agent_memory.schemas.recall import RelatedReply as RelatedReply
    from agent_memory.schemas.search import SearchReply as SearchReply
    from agent_memory.schemas.write import IngestReply as IngestReply
    from agent_memory.schemas.write import UpdateReply as UpdateReply
else:
    __all__ = sorted(name for names in _EXPORTS.values() for name in names)

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
