# The failures that users of other transport libraries have reported.
