"""`python -m posteriori`."""

from posteriori.cli import main

if __name__ == "__main__":
    main()
