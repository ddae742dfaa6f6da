"""`report.html`: the tables and their runs in one file, which needs no server and no network."""
