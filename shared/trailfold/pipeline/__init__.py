"""The two jobs, apply and merge, as the command line and every handler run them."""
