"""The error that users see."""


class MockError(ValueError):
    """Bad input. The message is one line that names the cause and the remedy."""
