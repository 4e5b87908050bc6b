"""The three kinds of trouble, which differ in who must act: the producer, the operator, or neither."""


class BadArticle(ValueError):
    """This article can't be labelled. Others are unaffected."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"


class UsageError(ValueError):
    """A file, bundle or option is wrong, and the message says how."""


class BrokenEngine(RuntimeError):
    """The device or the model has stopped working, through no fault of any article."""
