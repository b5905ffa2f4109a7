"""Names of files and pieces come from outside, and must not steer a terminal or break XML."""


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)
