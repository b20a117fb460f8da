"""Long-term memory for coding agents."""

from .names import VERSION

__version__ = VERSION

__all__ = ["AccessError", "AgentMemoryError", "ConfigError", "InvalidInputError", "NotFoundError", "StoreError"]
__all__ += ["AgentMemory", "BriefReply", "Change", "ConsolidateReply", "DocumentInfo", "ForgetReply", "GetReply", "Hit"]
__all__ += ["IngestReply", "LoadReply", "MaintainReply", "Neighbour", "PastVersion", "QueryReply", "ReadReply"]
__all__ += ["RelatedReply", "SearchReply", "StatsReply", "UpdateReply", "WholeMemory"]

# Every hook imports this file, so it imports nothing slow, not even `typing`. A name is loaded on first use.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from .api import AgentMemory
    from .errors import AccessError, AgentMemoryError, ConfigError, InvalidInputError, NotFoundError, StoreError
    from .schemas.admin import StatsReply
    from .schemas.consolidate import ConsolidateReply
    from .schemas.curate import Change, ForgetReply, MaintainReply
    from .schemas.documents import DocumentInfo, LoadReply, ReadReply
    from .schemas.memories import GetReply, Hit, PastVersion, WholeMemory
    from .schemas.recall import BriefReply, Neighbour, QueryReply, RelatedReply
    from .schemas.search import SearchReply
    from .schemas.write import IngestReply, UpdateReply
else:

    def __getattr__(name: str) -> object:
        from importlib import import_module

        modules = ("errors", "schemas.curate", "schemas.documents", "schemas.memories", "schemas.recall", "api")
        for module in modules if name in __all__ else ():
            if found := getattr(import_module(f".{module}", __name__), name, None):
                return found
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
