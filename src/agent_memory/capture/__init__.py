"""From a transcript to what may be stored of it: cut down by rule, and redacted. Hooks run this, as does `learn`."""
