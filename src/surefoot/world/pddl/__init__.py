"""PDDL and HDDL as text. They are read here, and not by `unified-planning`, so that loading a world takes
milliseconds, needs no extra, and can name the line of any fault."""
