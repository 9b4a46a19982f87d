"""Planning a run, launching its trials, and storing their results.

A run goes through these steps:

1. `request.Request` holds what the user asked for.
2. `plan.make_plan` turns it into a `Plan`, which has the settings of every condition and the data.
3. `execute.execute` checks the plan, tunes it, and writes it to the run folder as a `records.RunSpec`.
4. `launchers.dispatch` hands each unfinished `jobs.Job` to a worker, together with a `worker_context.WorkerContext`.
5. `trial` runs the job, and saves a `records.Record` for each of its trials in the `folder.RunFolder`.
"""
