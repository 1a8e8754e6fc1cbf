"""The errors that are meant to be read."""


class FrugalError(Exception):
    """For the operator: one line that names the cause and the cure."""


class ToolError(Exception):
    """For the model and the customer: a tool refuses, and the message says why."""
