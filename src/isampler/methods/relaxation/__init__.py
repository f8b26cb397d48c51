"""Edge relaxation: proofs and exact samples on graphs where the bounding chain stalls."""
