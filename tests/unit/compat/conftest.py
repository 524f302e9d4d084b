from support.released import release  # noqa: F401
