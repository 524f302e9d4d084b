from support.cli import bakeproof


def copy_recipes(folder):
    """Recipes that a test may edit."""
    result = bakeproof("init", folder)
    assert result.returncode == 0, result.stderr
    return folder
