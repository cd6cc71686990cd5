"""Tools: their definition, schemas, arguments, catalog and search."""
