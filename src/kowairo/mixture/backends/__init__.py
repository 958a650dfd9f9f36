"""The two ways to make a pass over rows. `estep` chooses between them.

`compiled` runs vector code on complete NumPy rows. `portable` needs no compiler, takes rows with
missing values, and works on the device of any array library.
"""
