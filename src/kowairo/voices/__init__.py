"""What a voice is and how two compare. Nothing here knows a name or a library."""
