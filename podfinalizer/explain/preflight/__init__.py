"""Says what Kueue would do with a job that has not been submitted. Start with `judge`.

The job passes the same stages as one that has. Only if they find nothing in its way, or nothing
but quota, are Kueue's scheduling cycles played for it.
"""
