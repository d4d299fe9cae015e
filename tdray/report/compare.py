"""The report of a comparison."""

from tdray.report.maps import sections

__all__ = ["sections"]
