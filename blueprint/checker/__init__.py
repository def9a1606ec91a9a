"""Names, widths, sites and symmetry. Gives typed IR and the guarantees."""
