"""`python -m tdray`."""

from tdray.app.cli import main

if __name__ == "__main__":
    main()
