"""Cases for `feature_table.py`. Each section yields a name, the call of catenate and the usual way."""
