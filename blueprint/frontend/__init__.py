"""From a spec's text to trees that keep their places in it, and the errors that point there."""
