"""MLflow, which runs in a process of its own.

There it starts up while the data is being read, cannot hang a job, keeps its settings out of the caller's
environment, and outlives a killed job just long enough to mark its run as killed.
"""
