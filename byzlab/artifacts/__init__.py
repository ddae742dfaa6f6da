"""An artifact: results with their code, in one file that a reviewer can check and rerun."""
