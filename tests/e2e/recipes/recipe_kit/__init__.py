"""What the recipe tests put on a worker in place of the internet: indexes, repositories and packages."""
