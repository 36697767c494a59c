"""The worst MDP of a family, and how its regret grows with N, S, A and H."""
