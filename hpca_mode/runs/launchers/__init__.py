"""Ways to run the jobs of a run folder: in this process, in parallel, or on Slurm."""
