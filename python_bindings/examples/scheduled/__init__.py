"""Pipelines with schedules written by hand, which the autoscheduler is measured against."""
