# Nucleus sampling as in Holtzman et al. 2020.
strategy: ancestral
top_p: 0.95
