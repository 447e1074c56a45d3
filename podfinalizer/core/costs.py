"""The names of what a release can cost, when a person asks for it."""

from enum import StrEnum


class Cost(StrEnum):
    UNKNOWN = "unknown"
    SUCCESS = "success"
    OUTCOME = "outcome"
    RECLAIMABLE = "reclaimable"
    READMISSION = "readmission"
    STALL = "stall"
    RACE = "race"
    RERUN = "rerun"
    ENDING = "ending"
    WORKLOAD = "workload"
    DEACTIVATION = "deactivation"
