"""What there is to compute on, and which model goes where."""
