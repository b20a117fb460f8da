"""A record that lives in one file of the state folder."""

from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from agent_memory.state import read_state, write_state


class StateModel(BaseModel):
    _file: Path
    _saved: object = None

    @classmethod
    def load(cls, file: Path) -> Self:
        """A file that is missing or damaged gives the defaults."""
        try:
            record = cls.model_validate(read_state(str(file)))
        except ValidationError:
            record = cls()
        record._file, record._saved = file, record.model_dump(mode="json")
        return record

    @property
    def file(self) -> Path:
        return self._file

    def save(self) -> bool:
        """False where the file cannot be written."""
        if (content := self.model_dump(mode="json")) != self._saved:
            if not write_state(str(self._file), content):
                return False
            self._saved = content
        return True
