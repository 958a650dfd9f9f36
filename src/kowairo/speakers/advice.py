class Adviser:
    def __init__(self, store, recipe): pass
    def review(self, voice, bands, new): return b"", []
