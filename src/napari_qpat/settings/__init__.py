"""The settings of each step. They import nothing heavy, so that ``qpat --help`` is quick."""
