"""`nat-ctc user-dir`."""


def user_dir() -> None:
    """Print the folder to pass to fairseq as --user-dir."""
    from nat_ctc.recipes.commands import user_dir

    print(user_dir())
