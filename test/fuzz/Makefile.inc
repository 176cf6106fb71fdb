# Fuzzers for everything that Weft parses.
