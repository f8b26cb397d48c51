"""An AND/OR decision diagram of the independent sets, for enumeration and for marginals at one size."""
