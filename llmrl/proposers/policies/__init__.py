"""The proposers that search a policy's vector: ProPS, random search, CMA-ES and the hybrids."""
