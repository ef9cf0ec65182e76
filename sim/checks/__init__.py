"""The checks on users' programs: races, bounds, kernel promises and the contents of memory."""
