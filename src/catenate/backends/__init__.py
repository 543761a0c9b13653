"""Back ends run moves. They know nothing of joins, splits or array libraries."""
