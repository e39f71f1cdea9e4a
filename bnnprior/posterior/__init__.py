"""A fitted posterior, in any of the forms that users have it in."""
