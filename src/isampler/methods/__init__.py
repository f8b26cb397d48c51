"""The methods that count and sample. All of them meet the contract in `base`."""
