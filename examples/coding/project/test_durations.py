import unittest

from durations import parse, spell


class Durations(unittest.TestCase):
    def test_parse(self):
        self.assertEqual(parse("1h 30m"), 5400)

    def test_spell(self):
        self.assertEqual(spell(3605), "1h 5s")

    def test_what_is_spelled_can_be_parsed(self):
        for seconds in (0, 59, 3600, 90_000):
            self.assertEqual(parse(spell(seconds)), seconds)
