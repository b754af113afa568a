"""Assets, checks, the job, the schedule and the servers. No other code imports Dagster."""
