"""The one pipeline that makes every list. It reads no database and no clock."""
