"""Tell who is speaking, remember them, and adapt a speech recogniser to them."""

import lazy_loader

# The public names are in __init__.pyi. Each loads on first use: scikit-learn alone takes longer to
# import than a clip to identify.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
