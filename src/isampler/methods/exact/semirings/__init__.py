"""The semirings in which the exact engines evaluate Z, one in each module. `base` has the contract."""
