"""Running a store: status, checks, backups, tokens and the choice of model."""
