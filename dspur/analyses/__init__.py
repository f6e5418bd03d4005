"""A folder for each thing that users call, named for its result's `kind`."""
