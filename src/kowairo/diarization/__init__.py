"""Who spoke when, as anonymous speakers, in one recording or stream."""
