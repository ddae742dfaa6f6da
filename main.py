"""Run an experiment from the checkout; an installed copy calls the same entry as `byzlab`."""

from byzlab.cli.main import main

if __name__ == "__main__":
    main()
