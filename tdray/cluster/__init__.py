"""Private local Ray, the pool of actors and job submission. Nothing else imports Ray."""
