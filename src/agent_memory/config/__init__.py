"""Settings from the environment, and the model choice from memory-config.json."""

from agent_memory.config.model_choice import DEFAULT_MODELS, ChoiceFile
from agent_memory.config.settings import Settings, load_settings

__all__ = ["DEFAULT_MODELS", "ChoiceFile", "Settings", "load_settings"]
