"""The names of what a release on a person's word can cost."""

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
