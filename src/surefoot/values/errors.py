"""The error for a value that cannot cross between a tool and a plan."""


class NotAValue(TypeError):
    """Something has no form that can be stored."""
