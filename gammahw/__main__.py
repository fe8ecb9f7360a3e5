"""`python -m gammahw` is the `gammahw` command."""

from gammahw.cli.app import main

if __name__ == "__main__":
    main()
