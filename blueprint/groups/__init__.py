"""Groups, their representations, and the maps that commute with them. Nothing here needs torch."""
