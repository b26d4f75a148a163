"""The Ray back end: long-lived Ray Train groups, the queue that feeds them, and Ray Tune."""
