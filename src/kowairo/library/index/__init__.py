"""The index of recordings: their turns and words, and the voices that hold across them."""
