"""What a model of any domain may need."""
