"""What a trial raises. Any other exception, or a crash, is a fault of Blueprint's too."""


class Fault(Exception):
    pass
