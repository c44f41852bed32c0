"""Readings as people have them, in memory and in files, turned into codes.

A code is the position of a state among its variable's states, or a negative mark for a blank or invalid cell.

The modules that read and write files import pyarrow, so they are not exported here.
"""

from tensorsdp.io.readings.base import Readings
from tensorsdp.io.readings.codes import open_codes
from tensorsdp.io.readings.in_memory import open_readings
from tensorsdp.io.readings.schema import Schema

__all__ = ["Readings", "Schema", "open_codes", "open_readings"]
