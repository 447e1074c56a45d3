"""The cluster's objects, as small frozen structs. `kueue` decodes them.

Times are seconds since the epoch. The cache keeps pods and Workloads as bytes, which is why their
parts are `array_like`.
"""
