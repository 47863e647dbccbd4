"""Many ranks on one search: the job queue, the heartbeat, launchers and the strategy."""
