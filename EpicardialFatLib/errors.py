"""The exception whose message is shown to users."""


class InputError(Exception):
    """The input cannot be measured. The message is one sentence that names the cause."""
