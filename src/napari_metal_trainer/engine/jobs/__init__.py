"""One module per kind of job, each with `Job` and `run(job, channel)`."""
