"""Scripts that show opwright at work. The benchmark imports their ops."""
