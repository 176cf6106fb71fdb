"""The side-by-side benchmark behind contrib/bench."""
