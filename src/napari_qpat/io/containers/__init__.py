"""Files of named arrays, on which other formats are built."""
