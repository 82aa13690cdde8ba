"""What an API process holds, and when it reads the database. Ranking is in app.recommend."""
