"""`python -m tdray`."""

from tdray.cli import main

if __name__ == "__main__":
    main()
