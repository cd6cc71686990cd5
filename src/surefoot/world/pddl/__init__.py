"""The reader of PDDL and HDDL domains, problems and plan files.

They are read here, and not by `unified-planning`, so that loading a world takes milliseconds, needs no extra, and can
name the line of any fault.
"""
