"""Self-contained HTML pages. They take result objects, and do not depend on the workflows that produce them."""
